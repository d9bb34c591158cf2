"""Decides which nodes of a traced graph run in Sard, and groups them.

Views and sizes have no place of their own. They cost nothing, so each user has them made again.
"""

import math
import operator
from collections.abc import Collection
from typing import TypeAlias

import sympy
import torch
from torch.fx import Graph, Node

from ._builder import Builder, Unsupported, Value, require
from ._lowering import Role, lower, role_of, tensors_of
from ._sizes import size_of, sizes_of, symbols_in, typical_shape

# A node for PyTorch, or the nodes of a segment.
Step: TypeAlias = Node | list[Node]

NOT_WORTHWHILE = "too little to fuse it with"
_LEAST_LIGHT_NODES = 4
# A segment holds all its inputs until it ends. So a long backward pass is cut, which frees the
# saved activations while the gradients grow.
_MOST_GRADIENT_BYTES = 1 << 30


class Placement:
    def __init__(self, graph: Graph, symbols: Collection[sympy.Symbol]) -> None:
        """`symbols` are those whose values are known from the graph's inputs."""
        self._symbols = set(symbols)
        self.reasons: dict[Node, str] = {}  # Why each of PyTorch's nodes is PyTorch's.
        self.views: set[Node] = set()
        self.sizes: set[Node] = set()
        self._nodes: list[Node] = []
        for node in graph.nodes:
            if node.op not in ("placeholder", "get_attr", "output"):
                self._classify(node)
        self._keep_prelude_in_pytorch()
        is_backward = any(x.name.startswith("tangents") for x in graph.find_nodes(op="placeholder"))
        self._gradients = set(self.sources(graph.output_node()) if is_backward else ())

    def _classify(self, node: Node) -> None:
        traced = node.meta.get("val")
        if isinstance(traced, torch.SymInt) and symbols_in([size_of(traced)]) <= self._symbols:
            self.sizes.add(node)
            return
        if node.target is operator.getitem:
            if node.args[0] in self.reasons or node.args[0].op != "call_function":
                self.reasons[node] = ""
        else:
            try:
                self._try_lowering(node)
            except Unsupported as refusal:
                self.reasons[node] = str(refusal)
        if node not in self.reasons and role_of(node) in (Role.RESHAPE, Role.VIEW):
            self.views.add(node)
        else:
            self._nodes.append(node)

    def _try_lowering(self, node: Node) -> None:
        def stand_in(source: Node) -> Value:
            tensor = tensors_of(source)[0]
            return Value(source.name, tensor.dtype, sizes_of(tensor.shape))

        builder = Builder()
        lower(builder, node, stand_in)
        tensors = [tensor for item in (node, *node.all_input_nodes) for tensor in tensors_of(item)]
        sizes = [size for tensor in tensors for size in sizes_of(tensor.shape + tensor.stride())]
        require(symbols_in([*sizes, *builder.sizes]) <= self._symbols, "a size depends on data")

    def base(self, node: Node) -> Node:
        """The node whose memory this one shows."""
        while node in self.views:
            node = node.args[0]
        return node

    def sources(self, node: Node) -> list[Node]:
        """The nodes that must run before this one."""
        return [self.base(source) for source in node.all_input_nodes if source not in self.sizes]

    def _keep_prelude_in_pytorch(self) -> None:
        """Light work that leads up to one of PyTorch's nodes, as masks do, stays with it.

        Otherwise it would cut the graph into many small segments.
        """
        late: set[Node] = set()
        for node in self._nodes:
            is_heavy = role_of(node) is Role.HEAVY and node not in self.reasons
            if is_heavy or not late.isdisjoint(self.sources(node)):
                late.add(node)
        nodes = set(self._nodes)
        for node in reversed(self._nodes):
            if node in self.reasons and node not in late:
                for source in nodes.intersection(self.sources(node)):
                    self.reasons.setdefault(source, NOT_WORTHWHILE)

    def steps(self) -> list[Step]:
        """The work in order. PyTorch's nodes keep theirs, so random numbers come as they would."""
        steps: list[Step] = []
        segment: dict[Node, None] = {}
        gradient_bytes = 0

        def close() -> None:
            nonlocal gradient_bytes
            gradient_bytes = 0
            if len(segment) >= _LEAST_LIGHT_NODES or Role.HEAVY in map(role_of, segment):
                steps.append(list(segment))
            else:
                steps.extend(segment)
                self.reasons.update(dict.fromkeys(segment, NOT_WORTHWHILE))
            segment.clear()

        for node in self._nodes:
            if node in self.reasons:
                if _writes(node) or any(source in segment for source in self.sources(node)):
                    close()
                steps.append(node)
            elif node.target is not operator.getitem:
                if segment and _device(next(iter(segment))) != _device(node):
                    close()
                segment[node] = None
                if not isinstance(node.meta["val"], torch.Tensor):
                    segment.update(dict.fromkeys(node.users))
                elif node in self._gradients:
                    gradient_bytes += (
                        math.prod(typical_shape(node.meta["val"])) * node.meta["val"].itemsize
                    )
                    if gradient_bytes >= _MOST_GRADIENT_BYTES:
                        close()
        close()
        return steps


def _device(node: Node) -> torch.device:
    return tensors_of(node)[0].device


def _writes(node: Node) -> bool:
    return isinstance(node.target, torch._ops.OpOverload) and node.target._schema.is_mutable
