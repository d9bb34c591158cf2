"""What ran where."""

import contextlib
import math
import operator
import threading
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import torch
from torch.fx import Graph, Node

from ._lowering import tensors_of
from ._placement import NOT_WORTHWHILE, Placement
from ._segment import Segment
from ._sizes import typical_shape

aten = torch.ops.aten

_MUCH = 0.25  # Of the work.
_NOTICEABLE_WORK = 10_000
_PRODUCT_SPEED = 16  # Multiplications in a product that take as long as one element elsewhere.
# The length of the sum behind each result, from the shapes of the operands.
_DEPTHS: dict[object, Callable[[list[list[int]]], int]] = {
    aten.mm.default: lambda shapes: shapes[0][-1],
    aten.bmm.default: lambda shapes: shapes[0][-1],
    aten.addmm.default: lambda shapes: shapes[-1][-2],
    aten.convolution.default: lambda shapes: math.prod(shapes[1][1:]),
    aten.convolution_backward.default: lambda shapes: 2 * math.prod(shapes[-1][1:]),
}


def _work(node: Node) -> float:
    """A rough measure of the time that a node takes."""
    tensors = [tensor for item in (*node.all_input_nodes, node) for tensor in tensors_of(item)]
    shapes = [typical_shape(tensor) for tensor in tensors if not tensor.is_nested]
    if node.target not in _DEPTHS:
        return float(max(map(math.prod, shapes), default=0))
    depth = _DEPTHS[node.target](shapes[: len(shapes) - len(tensors_of(node))])
    counted = shapes[0] if node.target is aten.convolution_backward.default else shapes[-1]
    return math.prod(counted) * (1 + depth / _PRODUCT_SPEED)


@dataclass(eq=False)
class GraphReport:
    """The forward, backward or inference pass of one traced graph."""

    kind: str
    in_sard: Counter[str] = field(default_factory=Counter)
    in_pytorch: Counter[str] = field(default_factory=Counter)
    reasons: dict[str, str] = field(default_factory=dict)
    models: list[bytes] = field(default_factory=list, repr=False)
    sard_work: float = field(default=0, repr=False)
    lacking_work: Counter[str] = field(default_factory=Counter, repr=False)

    def record(self, graph: Graph, placement: Placement, segments: Sequence[Segment]) -> None:
        self.models += [segment.model for segment in segments]
        for node in graph.nodes:
            if node.op != "call_function" or node.target is operator.getitem:
                continue
            if node in placement.views or not tensors_of(node):
                continue
            name = str(getattr(node.target, "overloadpacket", node.target.__name__))
            reason = placement.reasons.get(node)
            if reason is None:
                self.in_sard[name] += 1
                self.sard_work += _work(node)
            elif name != "sard.draw_seed":
                self.in_pytorch[name] += 1
                if self.reasons.get(name, NOT_WORTHWHILE) == NOT_WORTHWHILE:
                    self.reasons[name] = reason
                if reason != NOT_WORTHWHILE:
                    self.lacking_work[name] += round(_work(node))


class Explanation:
    """The operators of some compiled graphs, counted by where they run. Print it to read it."""

    def __init__(self, graphs: Iterable[GraphReport]) -> None:
        self._graphs = [graph for graph in graphs if graph.in_sard or graph.in_pytorch]
        self.in_sard: Counter[str] = sum((graph.in_sard for graph in self._graphs), Counter())
        self.in_pytorch: Counter[str] = sum((graph.in_pytorch for graph in self._graphs), Counter())

    def __repr__(self) -> str:
        lines = []
        for number, graph in enumerate(self._graphs, 1):
            lines.append(
                f"Graph {number}, {graph.kind}: {graph.in_sard.total()} operators in Sard"
                f" (engines: {len(graph.models)}), {graph.in_pytorch.total()} in PyTorch"
            )
            lines += [f"  Sard    {n:5} {name}" for name, n in graph.in_sard.most_common()]
            lines += [
                f"  PyTorch {n:5} {name}: {graph.reasons[name]}"
                for name, n in graph.in_pytorch.most_common()
            ]
        return "\n".join(lines) or "Nothing has been compiled: run the model first."


class History:
    """The graphs that one model, or the whole process, has run."""

    def __init__(self) -> None:
        # A list for each traced graph, which its backward pass joins later.
        self._passes: dict[int, list[GraphReport]] = {}
        self._checked_count = 0
        self._has_warned = False

    def add(self, passes: list[GraphReport]) -> None:
        self._passes[id(passes)] = passes

    def reports(self) -> list[GraphReport]:
        return [report for passes in self._passes.values() for report in passes]

    def warn_if_much_fell_back(self) -> None:
        if self._has_warned or self._checked_count == len(self._passes):
            return
        self._checked_count = len(self._passes)
        graphs = self.reports()
        lacking: Counter[str] = sum((graph.lacking_work for graph in graphs), Counter())
        total = lacking.total() + sum(graph.sard_work for graph in graphs)
        if lacking.total() > max(_MUCH * total, _NOTICEABLE_WORK):
            self._has_warned = True
            names = ", ".join(name for name, _ in lacking.most_common(3))
            warnings.warn(
                f"about {lacking.total() / total:.0%} of this model's work runs in PyTorch and not"
                f" in Sard, chiefly {names}; sard.torch.explain(model) tells more",
                stacklevel=2,
            )

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        outer, _current.history = _current.history, self
        try:
            yield
        finally:
            _current.history = outer
        self.warn_if_much_fell_back()


class _Current(threading.local):
    history: History | None = None


_current = _Current()

# Of the graphs that torch.compile was asked for directly, which know of no model.
unattributed = History()


def note_use(passes: list[GraphReport]) -> None:
    (_current.history or unattributed).add(passes)
    if not _current.history:
        unattributed.warn_if_much_fell_back()
