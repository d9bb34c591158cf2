"""Operators that are traced as others, which keeps the table of lowerings short."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._decomp import get_decompositions
from torch.fx.experimental.symbolic_shapes import statically_known_true

aten = torch.ops.aten


def _split_with_sizes(x: Tensor, sizes: Sequence[int], dim: int = 0) -> list[Tensor]:
    parts, start = [], 0
    for size in sizes:
        parts.append(aten.slice(x, dim, start, start + size))
        start += size
    return parts


def _unbind(x: Tensor, dim: int = 0) -> list[Tensor]:
    return [x.select(dim, index) for index in range(x.shape[dim])]


def _cat(parts: Sequence[Tensor], dim: int = 0) -> Any:
    """Drops the empty vector that a cache starts as."""
    filled = [x for x in parts if not (x.dim() == 1 and statically_known_true(x.shape[0] == 0))]
    if len(filled) in (0, len(parts)) or any(x.dtype != parts[0].dtype for x in parts):
        return NotImplemented
    return torch.cat(filled, dim)


# Only a view with one result is made again in the backward pass instead of being saved.
DECOMPOSITIONS: dict[Any, Callable[..., Any]] = {
    **get_decompositions([aten.t, aten.transpose.int, aten.split.Tensor, aten.stack]),
    aten.split_with_sizes.default: _split_with_sizes,
    aten.unbind.int: _unbind,
    aten.detach.default: aten.alias.default,
    aten.cat.default: _cat,
}
