"""Graphs of any size, in the forms that could make a cost grow faster than their nodes."""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

FEW, MANY = 10_000, 100_000


class Graph:
    def __init__(self) -> None:
        self.model = helper.make_model(onnx.GraphProto())
        self.proto = self.model.graph

    def input(self) -> str:
        name = f"x{len(self.proto.input)}"
        self.proto.input.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, ["n", 4]))
        return name

    def constant(self, array: NDArray[Any]) -> str:
        name = f"c{len(self.proto.initializer)}"
        self.proto.initializer.append(numpy_helper.from_array(array, name))
        return name

    def op(self, op_type: str, *inputs: str, **attributes: Any) -> str:
        name = f"v{len(self.proto.node)}"
        self.proto.node.append(helper.make_node(op_type, inputs, [name], **attributes))
        return name

    def branches(self, count: int) -> list[str]:
        """Nodes that all read one input, and that no rule can merge."""
        x = self.input()
        return [self.op("LeakyRelu", x, alpha=float(i)) for i in range(count)]


def chain(graph: Graph, count: int) -> list[str]:
    x, weights = graph.input(), graph.constant(np.eye(4, dtype=np.float32))
    for _ in range(count // 4):
        hidden = graph.op("Tanh", graph.op("MatMul", x, weights))
        x = graph.op("Softmax", graph.op("Add", hidden, x))
    return [x]


def joined_branches(graph: Graph, count: int) -> list[str]:
    return [graph.op("Concat", *graph.branches(count), axis=0)]


def separate_outputs(graph: Graph, count: int) -> list[str]:
    return graph.branches(count)


def parts_of_a_constant(graph: Graph, count: int) -> list[str]:
    whole, x = graph.constant(np.arange(count, dtype=np.float32)), graph.input()
    parts = [f"part{i}" for i in range(count)]
    graph.proto.node.append(helper.make_node("Split", [whole], parts, num_outputs=count))
    return [graph.op("Concat", *[graph.op("Add", x, part) for part in parts], axis=0)]


def scattered_lives(graph: Graph, count: int) -> list[str]:
    """Every second value dies early, which leaves the workspace full of holes."""
    values = [graph.op("Softmax", branch) for branch in graph.branches(count // 5 * 2)]
    first = graph.op("Concat", *values[::2], axis=0)
    wide = [graph.op("Concat", *[value] * 8, axis=0) for value in values[1::2]]
    return [graph.op("Concat", first, *wide, axis=0)]


def many_stages(graph: Graph, count: int) -> list[str]:
    x, keep = graph.input(), graph.constant(np.array([True]))
    for _ in range(count // 2):
        x = graph.op("Neg", graph.op("Compress", x, keep, axis=0))
    return [x]


KINDS: dict[str, Callable[[Graph, int], list[str]]] = {
    "chain": chain,
    "many stages": many_stages,
    "joined branches": joined_branches,
    "separate outputs": separate_outputs,
    "parts of a constant": parts_of_a_constant,
    "scattered lives": scattered_lives,
}


def sprawling_model(kind: str, count: int) -> onnx.ModelProto:
    """Its one input, x0, is floats of [n, 4]."""
    graph = Graph()
    graph.proto.output.extend(onnx.ValueInfoProto(name=name) for name in KINDS[kind](graph, count))
    return graph.model
