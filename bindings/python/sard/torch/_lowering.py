"""The table of lowerings, each of which spells one of PyTorch's operators in Sard's.

A lowering takes the builder, a description of the result, and then the operator's own arguments,
with a Value for each tensor. What it returns is cast to the result's type. It raises Unsupported to
leave a case to PyTorch.
"""

import enum
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch.fx import Node

from ._builder import ELEMENTS, Builder, Unsupported, Value, require
from ._sizes import memory_order, size_of, sizes_of

Function = TypeVar("Function", bound=Callable[..., Any])


class Role(enum.Enum):
    RESHAPE = enum.auto()  # A view that keeps every element once.
    VIEW = enum.auto()
    LIGHT = enum.auto()  # Sard gains only by fusing it with its neighbours.
    HEAVY = enum.auto()  # Worth a call of Sard by itself.


@dataclass(frozen=True)
class Lowering:
    function: Callable[..., Any]
    role: Role


LOWERINGS: dict[object, Lowering] = {}


def lowers(*targets: object, role: Role = Role.LIGHT) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        LOWERINGS.update(dict.fromkeys(targets, Lowering(function, role)))
        return function

    return register


def role_of(node: Node) -> Role | None:
    lowering = LOWERINGS.get(node.target)
    return lowering.role if lowering else None


def tensors_of(node: Node) -> list[torch.Tensor]:
    """Stand-ins, without data, for the tensors that a node gives."""
    traced = node.meta.get("val")
    items = traced if isinstance(traced, tuple | list) else [traced]
    return [item for item in items if isinstance(item, torch.Tensor)]


def working_type(dtype: torch.dtype) -> torch.dtype:
    """The type in which PyTorch does the arithmetic for a result of this type."""
    return torch.float32 if dtype.is_floating_point else dtype


def _check_tensors(node: Node) -> None:
    results = tensors_of(node)
    require(results, "it gives no tensor")
    device = results[0].device
    require(device.type in ("cpu", "cuda"), f"it is on the device {device.type}")
    for tensor in results + [t for source in node.all_input_nodes for t in tensors_of(source)]:
        require(tensor.dtype in ELEMENTS, f"it works on {tensor.dtype}")
        require(tensor.layout == torch.strided, f"it works on {tensor.layout}")
        require(not tensor.is_neg(), "it works on a negated view")
        require(tensor.device == device, "it spans devices")
        require(0 not in sizes_of(tensor.shape), "a tensor is empty")
    if role_of(node) not in (Role.RESHAPE, Role.VIEW):
        require(None not in map(memory_order, results), "its result has gaps in memory")


def _describe(tensor: torch.Tensor | None) -> Value | None:
    return None if tensor is None else Value("", tensor.dtype, sizes_of(tensor.shape))


def _finish(builder: Builder, value: Value, result: Value | None) -> Value | None:
    return result and Value(builder.cast(value, result.dtype).name, result.dtype, result.shape)


def lower(builder: Builder, node: Node, value_of: Callable[[Node], Any]) -> Any:
    """Adds what computes a node, and returns its Value or a list of them."""
    if node.target is operator.getitem:
        return value_of(node.args[0])[node.args[1]]
    if node.target not in LOWERINGS:
        raise Unsupported("Sard lacks it")
    _check_tensors(node)

    def argument(source: Node) -> Any:
        if tensors_of(source):
            return value_of(source)
        traced = source.meta.get("val")
        require(isinstance(traced, int | torch.SymInt), "a number varies")
        return size_of(traced)

    arguments, keywords = torch.fx.node.map_arg((node.args, node.kwargs), argument)
    function, traced = LOWERINGS[node.target].function, node.meta["val"]
    builder.node_name = node.name
    if isinstance(traced, torch.Tensor):
        result = _describe(traced)
        return _finish(builder, function(builder, result, *arguments, **keywords), result)
    results = list(map(_describe, traced))
    values = function(builder, results, *arguments, **keywords)
    return [_finish(builder, *pair) for pair in zip(values, results, strict=True)]
