"""Tensors to and from one plain vector, which is how files hold them."""

from collections.abc import Collection, Iterable

import torch
from torch import Tensor

from daq.store.records import Floats


def to_vector(tensors: Iterable[Tensor]) -> Floats:
    return torch.cat([tensor.detach().flatten().float().cpu() for tensor in tensors]).numpy()


def parts_of(vector: Tensor, tensors: Collection[Tensor]) -> list[Tensor]:
    """Views of the vector, shaped like the tensors."""
    parts = vector.split_with_sizes([tensor.numel() for tensor in tensors])
    return [part.view_as(tensor) for part, tensor in zip(parts, tensors, strict=True)]


@torch.no_grad()
def fill(tensors: Collection[Tensor], vector: Floats) -> None:
    for tensor, part in zip(tensors, parts_of(torch.tensor(vector), tensors), strict=True):
        tensor.copy_(part)
