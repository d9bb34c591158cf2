"""Runs one of Sard's own operators by itself, where PyTorch meets it: in a branch, for one."""

import functools
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._subclasses import FakeTensorMode
from torch.fx import Graph, Node

from ._segment import Segment


class _Layout(NamedTuple):
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype
    device: torch.device


def _traced_as(node: Node, traced: object) -> Node:
    node.meta["val"] = traced
    return node


@functools.lru_cache(maxsize=256)
def _segment_for(target: Any, *descriptions: object) -> Segment:
    graph, arguments = Graph(), list(descriptions)
    with FakeTensorMode():
        for position, item in enumerate(descriptions):
            if isinstance(item, _Layout):
                tensor = torch.empty_strided(*item[:2], dtype=item.dtype, device=item.device)
                arguments[position] = _traced_as(graph.placeholder("tensor"), tensor)
        traced = target(*torch.fx.node.map_arg(arguments, lambda node: node.meta["val"]))
    call = _traced_as(graph.call_function(target, tuple(arguments)), traced)
    items = [
        _traced_as(graph.call_function(operator.getitem, (call, position)), item)
        for position, item in enumerate(traced if isinstance(traced, tuple) else ())
    ]
    return Segment(call.all_input_nodes, [call, *items], items or [call])


def run_alone(target: Any) -> Callable[..., Any]:
    def run(*arguments: Any) -> Any:
        descriptions = (
            _Layout(x.shape, x.stride(), x.dtype, x.device) if isinstance(x, Tensor) else x
            for x in arguments
        )
        segment = _segment_for(target, *descriptions)
        outputs = segment(*(x for x in arguments if isinstance(x, Tensor)))
        return tuple(outputs) if len(outputs) > 1 else outputs[0]

    return run
