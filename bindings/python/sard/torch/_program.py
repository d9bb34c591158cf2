"""Turns a traced graph into a function that calls segments, and PyTorch between them."""

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import sympy
import torch
from torch.fx import Graph, GraphModule, Node
from torch.utils._sympy.symbol import SymT, symbol_is_type

from .._errors import Fail, InvalidArgument, InvalidGraph
from .._errors import NotImplemented as NotImplementedInSard
from ._lowering import Role, role_of, tensors_of
from ._placement import Placement
from ._report import GraphReport
from ._segment import Segment
from ._sizes import calculator, size_of, sizes_of, symbols_in

# It takes a list of the graph's inputs and empties it, so that each is freed after its last use.
Program = Callable[[list[Any]], Sequence[Any]]

# The input that tells a symbol's value, and which of its axes if it is a tensor.
_Origin = tuple[Node, int | None]


def _find_symbols(inputs: Iterable[Node]) -> dict[sympy.Symbol, _Origin]:
    origins: dict[sympy.Symbol, _Origin] = {}
    for node in inputs:
        traced = node.meta.get("val")
        if isinstance(traced, torch.SymInt):
            origins[size_of(traced)] = node, None
        elif isinstance(traced, torch.Tensor) and not traced.is_nested:
            for axis, size in enumerate(sizes_of(traced.shape)):
                origins.setdefault(size, (node, axis))
    return {size: origin for size, origin in origins.items() if isinstance(size, sympy.Symbol)}


class _Assembler:
    def __init__(self, source: Graph) -> None:
        self.graph = Graph()
        self.segments: list[Segment] = []
        self._symbols: dict[sympy.Symbol, Node] = {}
        self._copies: dict[Node, Node] = {}
        self._add_inputs(source.find_nodes(op="placeholder"))
        sizes = [symbol for symbol in self._symbols if symbol_is_type(symbol, SymT.SIZE)]
        self.placement = Placement(source, sizes)
        for step in self.placement.steps():
            if isinstance(step, list):
                self._add_segment(step)
            else:
                self._copy_of(step)
        self.graph.output(torch.fx.node.map_arg(source.output_node().args[0], self._copy_of))

    def _add_inputs(self, inputs: Sequence[Node]) -> None:
        given = self.graph.placeholder("inputs")
        self._unpack(given, inputs)
        self.graph.call_method("clear", (given,))
        # Sizes are read at once, which keeps no tensor alive for them.
        for symbol, (node, axis) in _find_symbols(inputs).items():
            value = self._copies[node]
            self._symbols[symbol] = (
                value if axis is None else self.graph.call_method("size", (value, axis))
            )

    def _unpack(self, sequence: Node, nodes: Sequence[Node]) -> None:
        for position, node in enumerate(nodes):
            self._copies[node] = self.graph.call_function(operator.getitem, (sequence, position))

    def _copy_of(self, node: Node) -> Node:
        """Where PyTorch has the node's value. It is computed now if that is still to do."""
        if node not in self._copies:
            self._copies[node] = self._calculate(node) or self.graph.node_copy(node, self._copy_of)
        return self._copies[node]

    def _calculate(self, node: Node) -> Node | None:
        """Works a size out from the symbols: the tensor that it was read from may not exist."""
        if not isinstance(node.meta.get("val"), torch.SymInt):
            return None
        size = size_of(node.meta["val"])
        symbols = sorted(symbols_in([size]), key=str)
        if not self._symbols.keys() >= set(symbols):
            return None
        values = tuple(self._symbols[symbol] for symbol in symbols)
        return self.graph.call_function(calculator(size, symbols), values)

    def _escaping_views(self, node: Node, members: set[Node]) -> list[Node]:
        """The node and those of its views that something outside the segment needs."""
        found, is_needed = [], False
        for user in node.users:
            if user in self.placement.views:
                found += self._escaping_views(user, members)
            elif user not in members and user not in self.placement.sizes:
                is_needed = True
        return [node, *found] if is_needed else found

    def _outputs_of(self, node: Node, members: set[Node]) -> list[Node]:
        """The node, if it is needed outside; or the one rearrangement of it that is needed."""
        escaping = self._escaping_views(node, members)
        view = escaping[0] if len(escaping) == 1 else node
        while view is not node and role_of(view) is Role.RESHAPE:
            view = view.args[0]
        return escaping if view is node and len(escaping) < 2 else [node]

    def _gather(self, members: set[Node], roots: Iterable[Node]) -> tuple[list[Node], list[Node]]:
        """A segment's inputs, and its nodes in order with the views that they need."""
        inputs: dict[Node, None] = {}
        inside: dict[Node, None] = {}

        def visit(node: Node) -> None:
            # An earlier segment may have returned a view in place of its base.
            is_view = node in self.placement.views and (
                node not in self._copies or self.placement.base(node) in self._copies
            )
            if node not in members and not is_view:
                inputs[node] = None
            elif node not in inside:
                for source in filter(tensors_of, node.all_input_nodes):
                    visit(source)
                inside[node] = None

        for node in roots:
            visit(node)
        return list(inputs), list(inside)

    def _add_segment(self, nodes: Sequence[Node]) -> None:
        members = set(nodes)
        outputs = [output for node in nodes for output in self._outputs_of(node, members)]
        if not outputs:
            return
        inputs, inside = self._gather(members, [*nodes, *outputs])
        segment = Segment(inputs, inside, outputs)
        try:
            segment.load()
        except (Fail, InvalidArgument, InvalidGraph, NotImplementedInSard) as refusal:
            for node in nodes:
                self.placement.reasons[node] = f"Sard refused its segment: {refusal}"
                self._copy_of(node)
            return
        self.segments.append(segment)
        values = *map(self._copy_of, inputs), *(self._symbols[name] for name in segment.symbols)
        self._unpack(self.graph.call_function(segment, values), outputs)


def compile_graph(module: GraphModule, graph: Graph, report: GraphReport) -> Program:
    """`module` holds the graph's constants."""
    assembler = _Assembler(graph)
    report.record(graph, assembler.placement, assembler.segments)
    program: Program = GraphModule(module, assembler.graph).forward
    return program
