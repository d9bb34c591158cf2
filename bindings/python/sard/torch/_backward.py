"""Takes the zeros out of a backward pass.

Most come from outputs that the loss does not depend on, such as a language model's logits.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx import Graph, GraphModule, Node

from ._lower_movement import lower_zeros
from ._lowering import lowers, tensors_of
from ._program import Program, compile_graph
from ._report import GraphReport
from ._sizes import sizes_of

aten = torch.ops.aten


def leave_unused_gradients_out(inputs: Sequence[object], outputs: Sequence[object]) -> None:
    """Has autograd pass None, and not zeros, for each unused output of a compiled function."""
    for output in outputs:
        context: Any = getattr(output, "grad_fn", None)
        is_function = isinstance(context, torch.autograd.function.FunctionCtx)
        if is_function and not any(context is getattr(x, "grad_fn", None) for x in inputs):
            context.set_materialize_grads(False)
            return


def _size_nodes(graph: Graph, sizes: Sequence[int | torch.SymInt]) -> list[int | Node]:
    """A node for a size need not compute it: that is done from the traced expression."""
    nodes = [size if isinstance(size, int) else graph.call_function(int) for size in sizes]
    for node, size in zip(nodes, sizes, strict=True):
        if isinstance(node, Node):
            node.meta["val"] = size
    return nodes


def zeros(shape: Sequence[int], strides: Sequence[int], **options: object) -> Tensor:
    return torch.empty_strided(shape, strides, **options).zero_()


def copy(source: Tensor, strides: Sequence[int]) -> Tensor:
    return source.new_empty_strided(source.shape, strides).copy_(source)


lowers(zeros)(lower_zeros)
lowers(copy)(lambda builder, result, source, strides: source)


def _replace_by_zeros(graph: Graph, tangent: Node) -> Node:
    traced = tangent.meta.pop("val")
    with graph.inserting_before(next(node for node in graph.nodes if node.op != "placeholder")):
        layout = _size_nodes(graph, traced.shape), _size_nodes(graph, traced.stride())
        node = graph.call_function(zeros, layout, {"dtype": traced.dtype, "device": traced.device})
    node.meta["val"] = traced
    tangent.replace_all_uses_with(node)
    return node


def _type_and_shape(node: Node) -> object:
    tensor = node.meta["val"]
    return tensor.dtype, sizes_of(tensor.shape)


def _without(source: Graph, absent: Sequence[str]) -> Graph:
    """A copy of a backward graph for when the gradients of these names are zero.

    A derivative is linear in the incoming gradients, so what depends on zeros alone is zero too.
    """
    graph = Graph()
    copies: dict[Node, Node] = {}
    graph.output(graph.graph_copy(source, copies))
    tangents = {node.name: copy for node, copy in copies.items() if _is_tangent(node)}
    zero = {_replace_by_zeros(graph, tangents.pop(name)) for name in absent}
    flowing = set(tangents.values())
    for node in graph.nodes:
        sources = list(filter(tensors_of, node.all_input_nodes))
        if node.op == "output":
            node.args = torch.fx.node.map_arg(node.args, lambda x: None if x in zero else x)
        elif not flowing.isdisjoint(sources):
            flowing.add(node)
            if node.target is aten.add.Tensor and not node.kwargs:
                _bypass_sum(node, zero)
        elif not zero.isdisjoint(sources) and tensors_of(node):
            zero.add(node)
    _drop_unused(graph)
    return graph


def _drop_unused(graph: Graph) -> None:
    for node in reversed(graph.nodes):
        if node.op == "call_function" and not node.users and not node.is_impure():
            graph.erase_node(node)


def _bypass_sum(node: Node, zero: set[Node]) -> None:
    for term, other in (node.args, node.args[::-1]):
        if other in zero and _type_and_shape(term) == _type_and_shape(node):
            with node.graph.inserting_before(node):
                strides = _size_nodes(node.graph, node.meta["val"].stride())
            node.target, node.args = copy, (term, strides)


def _join_halves(graph: Graph) -> None:
    """The gradients of a tensor's two parts are padded and added, which is a concatenation."""
    for node in graph.find_nodes(op="call_function", target=aten.add.Tensor):
        parts = [x for x in node.args if getattr(x, "target", None) is aten.slice_backward.default]
        if len(parts) != 2 or node.kwargs or not node.meta["val"].is_contiguous():
            continue
        first, second = sorted(parts, key=lambda part: part.args[3] != 0)
        (head, _, axis, start, _, step), (tail, *_) = first.args, second.args
        if (start, step) != (0, 1) or (second.args[2], second.args[5]) != (axis, 1):
            continue
        lengths = [sizes_of(x.meta["val"].shape)[axis] for x in (head, tail, node)]
        is_cut = second.args[3] == lengths[0] and lengths[0] + lengths[1] == lengths[2]
        if is_cut and _type_and_shape(first) == _type_and_shape(second):
            node.target, node.args = aten.cat.default, ([head, tail], axis)
    _drop_unused(graph)


def _is_tangent(node: Node) -> bool:
    return node.op == "placeholder" and node.name.startswith("tangents") and bool(tensors_of(node))


def compile_backward(module: GraphModule, report: GraphReport) -> Program:
    """Compiles at first need, once for each set of gradients that are left out."""
    _join_halves(module.graph)
    inputs = module.graph.find_nodes(op="placeholder")
    tangents = [(position, node.name) for position, node in enumerate(inputs) if _is_tangent(node)]
    programs: dict[tuple[str, ...], Program] = {}

    def run(values: list[Any]) -> Sequence[Any]:
        absent = tuple(name for position, name in tangents if values[position] is None)
        if absent not in programs:
            graph = _without(module.graph, absent) if absent else module.graph
            programs[absent] = compile_graph(module, graph, report)
        return programs[absent](values)

    return run
