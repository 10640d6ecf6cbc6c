"""Tensors to and from one plain vector, which is how files hold them."""

from collections.abc import Collection, Iterable

import torch
from torch import Tensor

from daq.store.records import Floats


def to_vector(tensors: Iterable[Tensor]) -> Floats:
    return torch.cat([tensor.detach().flatten().float().cpu() for tensor in tensors]).numpy()


@torch.no_grad()
def fill(tensors: Collection[Tensor], vector: Floats) -> None:
    parts = torch.tensor(vector).split_with_sizes([tensor.numel() for tensor in tensors])
    for tensor, part in zip(tensors, parts, strict=True):
        tensor.copy_(part.view_as(tensor))
