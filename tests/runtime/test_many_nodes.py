"""Loading and first running a graph costs in proportion to its nodes, and little stack."""

import resource

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from support.front import report

FEW, MANY, STACK = 10_000, 100_000, 256 << 10


class Graph:
    def __init__(self):
        self.model = helper.make_model(onnx.GraphProto())
        self.proto = self.model.graph

    def input(self):
        name = f"x{len(self.proto.input)}"
        self.proto.input.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, ["n", 4]))
        return name

    def constant(self, array):
        name = f"c{len(self.proto.initializer)}"
        self.proto.initializer.append(numpy_helper.from_array(array, name))
        return name

    def op(self, op_type, *inputs, **attributes):
        name = f"v{len(self.proto.node)}"
        self.proto.node.append(helper.make_node(op_type, inputs, [name], **attributes))
        return name

    def branches(self, count):
        """Nodes that all read one input, and that no rule can merge."""
        x = self.input()
        return [self.op("LeakyRelu", x, alpha=float(i)) for i in range(count)]


def chain(graph, count):
    x, weights = graph.input(), graph.constant(np.eye(4, dtype=np.float32))
    for _ in range(count // 4):
        hidden = graph.op("Tanh", graph.op("MatMul", x, weights))
        x = graph.op("Softmax", graph.op("Add", hidden, x))
    return [x]


def joined_branches(graph, count):
    return [graph.op("Concat", *graph.branches(count), axis=0)]


def separate_outputs(graph, count):
    return graph.branches(count)


def parts_of_a_constant(graph, count):
    whole, x = graph.constant(np.arange(count, dtype=np.float32)), graph.input()
    parts = [f"part{i}" for i in range(count)]
    graph.proto.node.append(helper.make_node("Split", [whole], parts, num_outputs=count))
    return [graph.op("Concat", *[graph.op("Add", x, part) for part in parts], axis=0)]


def scattered_lives(graph, count):
    """Every second value dies early, which leaves the workspace full of holes."""
    values = [graph.op("Softmax", branch) for branch in graph.branches(count // 5 * 2)]
    first = graph.op("Concat", *values[::2], axis=0)
    wide = [graph.op("Concat", *[value] * 8, axis=0) for value in values[1::2]]
    return [graph.op("Concat", first, *wide, axis=0)]


def many_stages(graph, count):
    x, keep = graph.input(), graph.constant(np.array([True]))
    for _ in range(count // 2):
        x = graph.op("Neg", graph.op("Compress", x, keep, axis=0))
    return [x]


KINDS = [
    chain,
    many_stages,
    joined_branches,
    separate_outputs,
    parts_of_a_constant,
    scattered_lives,
]


def cost(make, count, path):
    """The processor's seconds, and the peak of memory."""
    graph = Graph()
    graph.proto.output.extend(onnx.ValueInfoProto(name=name) for name in make(graph, count))
    onnx.save(graph.model, path)
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    found = report(
        *("bench", path, "--runs", 1, "--seconds", 0, "--threads", 1),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_STACK, (STACK, STACK)),
    )
    seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    print(f"{count} nodes: {seconds:.2f} s, {found['peak_memory_bytes'] / 1e6:.0f} MB")
    return seconds, found["peak_memory_bytes"]


@pytest.mark.parametrize("make", KINDS)
def test_ten_times_the_nodes_cost_about_ten_times_as_much(make, tmp_path):
    few, many = (cost(make, count, tmp_path / "model.onnx") for count in (FEW, MANY))
    assert many[1] < 12 * few[1]
    # This is no measure of speed: it tells a tenfold cost from a hundredfold one.
    assert many[0] < 35 * few[0]
