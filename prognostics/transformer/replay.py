"""Recording a function's GPU kernels once, to launch them together from then on."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

Function = Callable[..., tuple[Tensor, ...]]


def replayed(function: Function, example: Sequence[Tensor]) -> Function:
    """For arguments shaped like `example`. Each call overwrites the last one's results.

    A step of these networks is over a thousand tiny kernels, which a GPU finishes far sooner than
    Python can launch them one by one.
    """
    held = [tensor.clone() for tensor in example]
    # Libraries allocate on first use, which may not happen while recording.
    stream = torch.Stream("cuda")
    stream.wait_stream(torch.accelerator.current_stream())
    with stream:
        function(*held)
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = function(*held)

    def replay(*arguments: Tensor) -> tuple[Tensor, ...]:
        for target, argument in zip(held, arguments, strict=True):
            target.copy_(argument)
        graph.replay()
        return results

    return replay
