"""What holds for the optimiser as a whole: its options, subgraphs, names, and very large graphs."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from running import assert_answers, optimised_graph, plain_answers
from sketch import Sketch, Term
from support.graphs import build, f32, i64, op, open_session, run

import sard


def operators(graph):
    return [node.op_type for node in graph.node if node.op_type != "Identity"]


def dense_layer(g, x):
    return (x @ g.weights(4, 4) + g.weights(4)).to("Relu")


@pytest.mark.parametrize(
    ("level", "expected"),
    [
        ("none", ["Neg", "MatMul", "Add", "Relu"]),
        ("basic", ["MatMul", "Add", "Relu"]),
        ("all", ["MatMul"]),
    ],
)
def test_each_level_goes_further_and_all_drop_unused_nodes(level, expected, tmp_path):
    g = Sketch(0)
    x = g.input("n", 4)
    x.to("Tanh").to("Exp")
    g.expose((x @ g.weights(4, 4).to("Neg") + g.weights(4)).to("Relu"))
    assert operators(optimised_graph(g.model(), tmp_path, optimization=level)) == expected


def test_an_unknown_rule_is_refused_by_name():
    g = Sketch(0)
    g.expose(g.input(2).to("Neg"))
    with pytest.raises(sard.InvalidArgument, match="'fuse_everything'"):
        open_session(g.model(), disabled_rules="fuse_bias, fuse_everything")


def test_an_optional_output_that_nothing_uses_is_dropped(tmp_path):
    g = Sketch(0)
    pooled, _ = g.input(1, 1, 4).to("MaxPool", kernel_shape=[2], outputs=2)
    g.expose(pooled)
    assert [name for name in optimised_graph(g.model(), tmp_path).node[0].output if name] == [
        pooled.name
    ]


def test_a_fused_result_has_the_name_of_the_last_value_that_it_replaces(tmp_path):
    g = Sketch(0)
    hidden = dense_layer(g, g.input("n", 4))
    g.expose(hidden.to("Softmax"))
    assert optimised_graph(g.model(), tmp_path).node[0].output == [hidden.name]


def test_a_loop_body_is_fused_with_what_folds_outside_it(tmp_path):
    g = Sketch(0)
    start, weights, unused = g.input("n", 4), g.weights(4, 4).to("Neg"), g.input(4).to("Exp")
    outer, g.nodes = g.nodes, []
    unused.to("Tanh")
    state = (Term(g, "state") @ weights * 0.5 + g.weights(4)).to("Tanh")
    inputs = [
        helper.make_tensor_value_info("trip", TensorProto.INT64, []),
        helper.make_tensor_value_info("go", TensorProto.BOOL, []),
        helper.make_tensor_value_info("state", TensorProto.FLOAT, None),
    ]
    outputs = [onnx.ValueInfoProto(name=name) for name in ("go", state.name)]
    body, g.nodes = helper.make_graph(g.nodes, "body", inputs, outputs), outer
    g.expose(g.op("Loop", 3, None, start, body=body))

    graph = optimised_graph(g.model(), tmp_path)
    assert operators(graph) == ["Loop"]
    assert operators(graph.node[0].attribute[0].g) == ["MatMul"]
    assert_answers(g, plain_answers(g))


def test_weights_that_two_branches_share_are_not_joined_for_each(tmp_path):
    g = Sketch(0)
    x, first, second = g.input("n", 80), g.weights(80, 80), g.weights(80, 80)
    branches = [g.subgraph(lambda: (x @ first) * (x @ second)) for _ in range(2)]
    g.expose(g.op("If", g.input(dtype=bool), then_branch=branches[0], else_branch=branches[1]))
    for branch in optimised_graph(g.model(), tmp_path).node[0].attribute:
        assert operators(branch.g) == ["MatMul", "MatMul", "Mul"]


def test_reshapes_merge_without_losing_a_literal_zero():
    g = Sketch(0)
    g.expose(g.input(0, 3, 5).reshape(5, -1).reshape(0, 0, 7, allowzero=1))
    assert run(g.model(), g.feeds)[0].shape == (0, 0, 7)


def test_padding_an_empty_image_leaves_the_bias():
    g = Sketch(0)
    padded = g.input(1, 2, ("h", 0), 3).to("Pad", [0, 0, 2, 0, 0, 0, 1, 0])
    g.expose(padded.to("Conv", g.weights(1, 2, 3, 3), [1.5]))
    assert run(g.model(), g.feeds)[0].tolist() == [[[[1.5]]]]


@pytest.mark.parametrize("level", ["none", "all"])
def test_half_floats_stay_wide_between_nodes(level):
    g = Sketch(0, dtype=np.float16)
    x = g.feed(np.array([[300, -400]], np.float16))
    g.expose((x * x).transpose(1, 0).to("Sqrt"))
    (found,) = run(g.model(), g.feeds, optimization=level)
    assert found.dtype == np.float16
    assert found.tolist() == [[300], [400]]


def test_a_cast_to_half_floats_still_rounds():
    g = Sketch(0, dtype=np.float16)
    x = g.feed(np.array([2049, 1e6], np.float32))
    g.expose((x.cast(np.float16) - 2048.0).cast(np.float32))
    assert run(g.model(), g.feeds)[0].tolist() == [0, np.inf]


def test_folding_stops_once_it_has_added_256_mebibytes():
    count, size = 200, 10**6  # 800 MB, if every ramp were folded.
    nodes = [op("Range", f"start{i} end one", f"ramp{i}") for i in range(count)]
    nodes += [op("Gather", f"ramp{i} at", f"y{i}") for i in range(count)]
    constants = {f"start{i}": f32(i) for i in range(count)} | {"end": f32(size), "one": f32(1)}
    model = build(nodes, {"at": i64(7)}, [f"y{i}" for i in range(count)], constants)
    open_session(model, memory_limit=300 << 20)
    with pytest.raises(sard.Fail, match="memory_limit"):
        open_session(model, memory_limit=200 << 20)


LINKS = {
    "element-wise": lambda g, x, first: x.to("Neg"),
    "views": lambda g, x, first: x.transpose(1, 0),
    "biases": lambda g, x, first: x + first,
    "unused": lambda g, x, first: [x.to("Abs"), x][1],
    "one_operand": lambda g, x, first: first.to("LeakyRelu", alpha=float(g.count)) - x,
}


@pytest.mark.parametrize("link", LINKS)
def test_a_graph_of_very_many_nodes_loads(link):
    g = Sketch(0, dtype=np.float32)
    first = g.feed(np.ones((1, 1), np.float32))
    x = first @ g.term([[2.0]])
    while len(g.nodes) < 50_000:
        x = LINKS[link](g, x, first)
    g.expose(x)
    assert_answers(g, plain_answers(g))
