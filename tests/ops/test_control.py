"""If, Loop and Scan, with the scopes that their subgraphs see."""

import subprocess
import sys

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper
from support.graphs import (
    assert_agrees,
    assert_gives,
    assert_refused,
    build,
    check,
    f32,
    i64,
    noise,
    op,
    open_session,
    run_onnxruntime,
    strings,
    subgraph,
)

YES, NO = np.array(True), np.array(False)


def loop_body(nodes, state, outputs, constants=None):
    return subgraph(nodes, f"trip go {state}", f"go {outputs}", constants)


# ---- If ----


@pytest.mark.parametrize("condition", [YES, NO, np.array([True])])
def test_branches_may_give_different_ranks(condition):
    x = noise(2, 3)
    then = subgraph([op("ReduceSum", "x", "a", keepdims=0)], "", "a")
    otherwise = subgraph([op("Neg", "x", "b")], "", "b")
    nodes = [op("If", "c", "r", then_branch=then, else_branch=otherwise), op("Abs", "r", "y")]
    check(nodes, {"c": condition, "x": x}, {"y": np.abs(x.sum() if condition else x)})


def test_a_branch_may_give_an_outer_value_or_a_constant_as_it_is():
    x, w = noise(400), noise(400, seed=1)
    node = op("If", "c", "y", then_branch=subgraph([], "", "x"), else_branch=subgraph([], "", "w"))
    check([node], {"c": YES, "x": x}, {"y": x}, {"w": w})
    check([node], {"c": NO, "x": x}, {"y": w}, {"w": w})


def test_a_branch_whose_shapes_are_wrong_fails_only_if_it_is_taken():
    x = noise(2, 3)
    wrong = subgraph([op("Add", "x five", "a")], "", "a", {"five": noise(5)})
    nodes = [op("If", "c", "y", then_branch=wrong, else_branch=subgraph([], "", "x"))]
    check(nodes, {"c": NO, "x": x}, {"y": x})
    feeds = {"c": YES, "x": x}
    assert_refused(build(nodes, feeds, ["y"]), feeds, r"\(If\).*\(Add\).*do not broadcast")


@pytest.mark.parametrize(
    ("node", "message"),
    [
        (op("Gemm", "x x", "a"), r"B has shape \[2, 3, 4\], expected rank 2"),
        (op("BatchNormalization", "x five five five five", "a"), r"scale has shape \[5\]"),
        (op("Einsum", "x five", "a", equation="ijk,k"), "already has size 4"),
    ],
)
def test_so_does_a_branch_whose_shapes_cannot_be_lowered(node, message):
    x = noise(2, 3, 4)
    wrong = subgraph([node, op("Relu", "a", "b")], "", "b", {"five": noise(5)})
    nodes = [op("If", "c", "y", then_branch=wrong, else_branch=subgraph([], "", "x"))]
    check(nodes, {"c": NO, "x": x}, {"y": x})
    feeds = {"c": YES, "x": x}
    assert_refused(build(nodes, feeds, ["y"]), feeds, rf"\(If\).*node 'a'.*{message}")


def test_a_branch_whose_attributes_are_wrong_is_refused_although_it_is_not_taken():
    wrong = subgraph([op("LpNormalization", "x", "a", p=3)], "", "a")
    nodes = [op("If", "c", "y", then_branch=wrong, else_branch=subgraph([], "", "x"))]
    feeds = {"c": NO, "x": noise(2)}
    assert_refused(build(nodes, feeds, ["y"]), feeds, "p is 3")


def test_a_subgraph_may_use_a_value_that_a_later_node_gives():
    x = noise(3)
    inner = subgraph([op("Mul", "late x", "a")], "", "a")
    outer = subgraph([op("If", "c", "b", then_branch=inner, else_branch=inner)], "", "b")
    nodes = [op("If", "c", "y", then_branch=outer, else_branch=outer), op("Exp", "x", "late")]
    check(nodes, {"c": YES, "x": x}, {"y": np.exp(x) * x})


def test_a_name_in_a_subgraph_hides_the_outer_one():
    branch = subgraph([op("Add", "x w", "a")], "", "a", {"w": f32([10])})
    nodes = [op("If", "c", "r", then_branch=branch, else_branch=branch), op("Add", "r w", "y")]
    check(nodes, {"c": YES, "x": f32([1])}, {"y": f32([111])}, {"w": f32([100])})


@pytest.mark.parametrize(
    ("condition", "outputs", "message"),
    [
        (YES, "n", r"output 0 is tensor\(float\) in then_branch and tensor\(int64\) in else"),
        (YES, "", "else_branch has 0 outputs, expected 1"),
        (YES, "nowhere", "'nowhere' is not an input, an initializer or the output of any node"),
        (np.array([True, False]), "x", "expected a single element"),
    ],
)
def test_a_faulty_if_is_refused(condition, outputs, message):
    feeds = {"c": condition, "x": noise(2), "n": i64(1)}
    branches = {"then_branch": subgraph([], "", "x"), "else_branch": subgraph([], "", outputs)}
    assert_refused(build([op("If", "c", "y", **branches)], feeds, ["y"]), feeds, message)


# ---- Loop ----


def test_a_loop_ends_at_its_count_or_its_condition_whichever_is_first():
    nodes = [op("Add", "s s", "next"), op("Less", "next limit", "more")]
    body = subgraph(nodes, "trip go s", "more next trip")
    loop = [op("Loop", "count _ x", "y trips", body=body)]
    for count, limit, trips in [(3, 100, 3), (50, 10, 4), (-1, 100, 0)]:
        feeds = {"count": i64(count), "x": f32(1), "limit": f32(limit)}
        check(loop, feeds, {"y": f32(2**trips), "trips": np.arange(trips)})


def test_state_may_grow_on_every_trip():
    nodes = [op("Concat", "s x", "next", axis=0), op("Shape", "s", "size")]
    loop = op("Loop", "n _ x", "y sizes", body=loop_body(nodes, "s", "next size"))
    x = noise(2)
    check([loop], {"n": i64(3), "x": x}, {"y": np.tile(x, 4), "sizes": i64([[2], [4], [6]])})


def test_state_may_change_rank():
    body = loop_body([op("Unsqueeze", "s zero", "next")], "s", "next", {"zero": i64([0])})
    x = noise(2)
    check([op("Loop", "n _ x", "y", body=body)], {"n": i64(2), "x": x}, {"y": x[None, None]})


def test_a_change_of_shape_may_take_many_trips_to_reach_a_state():
    names = [f"s{i}" for i in range(7)]
    nodes = [op("Concat", "s0 s0", "grown", axis=0), op("Size", "s6", "size")]
    body = loop_body(nodes, " ".join(names), " ".join(["grown", *names[:-1], "size"]))
    loop = op("Loop", "n _" + " x" * 7, "_ " * 7 + "sizes", body=body)
    check([loop], {"n": i64(9), "x": noise(1)}, {"sizes": i64([1] * 7 + [2, 4])})


def test_the_values_of_an_initial_state_are_not_taken_for_those_of_every_trip():
    nodes = [op("Add", "s one", "next"), op("ConstantOfShape", "s", "z"), op("Size", "z", "size")]
    body = loop_body(nodes, "s", "next size", {"one": i64([1])})
    nodes = [op("Shape", "x", "start"), op("Loop", "n _ start", "_ sizes", body=body)]
    check(nodes, {"n": i64(3), "x": noise(2)}, {"sizes": i64([2, 3, 4])})


def test_an_empty_history_has_the_dynamic_sizes_of_the_inputs():
    body = loop_body([op("Neg", "s", "next")], "s", "next next")
    x = noise(4, 3)
    check(
        [op("Loop", "n _ x", "y all", body=body)],
        {"n": i64(0), "x": x},
        {"y": x, "all": noise(0, 4, 3)},
        shapes={"x": ["batch", 3]},
    )


def test_a_history_of_strings_keeps_every_trips_text():
    body = loop_body([op("StringConcat", "s x", "next")], "s", "next next")
    expected = {"y": strings(["abababab"]), "all": strings([["abab"], ["ababab"], ["abababab"]])}
    check([op("Loop", "n _ x", "y all", body=body)], {"n": i64(3), "x": strings(["ab"])}, expected)


def test_a_trip_number_that_is_declared_as_a_vector_is_one():
    body = loop_body([], "", "trip")
    body.input[0].CopyFrom(helper.make_tensor_value_info("trip", TensorProto.INT64, [1]))
    check([op("Loop", "n _", "y", body=body)], {"n": i64([2])}, {"y": i64([[0], [1]])})


def test_nested_loops_see_every_outer_scope():
    nodes = [op("Mul", "i j", "product"), op("Sum", "t product offset", "sum")]
    inner = subgraph(nodes, "j on t", "on sum")
    outer = subgraph([op("Loop", "i _ s", "next", body=inner)], "i go s", "go next")
    total = sum(i * j + 100 for i in range(5) for j in range(i))
    feeds = {"n": i64(5), "zero": i64(0), "offset": i64(100)}
    check([op("Loop", "n _ zero", "y", body=outer)], feeds, {"y": i64(total)})


@pytest.mark.parametrize(
    ("nodes", "state", "outputs", "message"),
    [
        ([op("Concat", "s x", "t", axis=0)], "s", "t t", r"trip 1: the body gave float\[6\] after"),
        ([op("Cast", "s", "t", to=7)], "s", "t t", r"state 0 starts as tensor\(float\), but"),
        ([], "s extra", "s s", "no initial value for input 3"),
        ([], "s", "s", "body has 2 outputs, expected 3"),
    ],
)
def test_a_faulty_loop_is_refused(nodes, state, outputs, message):
    feeds = {"n": i64(3), "x": noise(2)}
    loop = op("Loop", "n _ x", "y all", body=loop_body(nodes, state, outputs))
    assert_refused(build([loop], feeds, ["y", "all"]), feeds, message)


LONG_LOOP = """
import re, sys, numpy as np, sard
def peak(trips):
    session.run(None, {"n": np.array(trips), "x": np.zeros(256, np.float32)})
    return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
session = sard.InferenceSession(sys.stdin.buffer.read())
print(-peak(100) + peak(200_000))
"""


def test_a_long_loop_does_not_gather_memory():
    nodes = [op("Neg", "s", "a"), op("Reshape", "a flat", "next"), op("Reshape", "v flat", "view")]
    body = loop_body(nodes, "s v", "next view", {"flat": i64([-1])})
    model = build([op("Loop", "n _ x x", "y z", body=body)], {"n": i64(0), "x": noise(256)}, "yz")
    command = [sys.executable, "-c", LONG_LOOP]
    growth = subprocess.check_output(command, input=model.SerializeToString())
    assert int(growth) < 2000  # Kilobytes. Keeping each trip's state would take 400,000.


# ---- Scan ----


def typed(graph):
    """ONNX Runtime wants the types of a subgraph's inputs."""
    for value in graph.input:
        value.type.tensor_type.elem_type = TensorProto.FLOAT
    return graph


def scan_body():
    nodes = [op("Mul", "a b", "product"), op("Add", "s product", "next"), op("Sub", "next w", "o")]
    return typed(subgraph([*nodes, op("Neg", "a", "p")], "s a b", "next o p"))


@pytest.mark.parametrize("input_axes", [(0, 0), (1, -1), (2, 0)])
@pytest.mark.parametrize("output_axes", [(0, 0), (-1, 1)])
@pytest.mark.parametrize("directions", [(0, 0), (1, 0), (0, 1)])
def test_scan_follows_its_axes_and_directions(input_axes, output_axes, directions):
    feeds = {"s0": noise(2, 3), "w": noise(3)}
    for seed, (name, axis) in enumerate(zip("uv", input_axes, strict=True)):
        feeds[name] = np.moveaxis(noise(4, 2, 3, seed=seed), 0, axis).copy()
    node = op(
        "Scan",
        "s0 u v",
        "y first second",
        body=scan_body(),
        num_scan_inputs=2,
        scan_input_axes=input_axes,
        scan_input_directions=directions,
        scan_output_axes=output_axes,
        scan_output_directions=directions[::-1],
    )
    assert_agrees(build([node], feeds, node.output, opset=16), feeds, run_onnxruntime)


def test_a_scan_of_no_steps_gives_its_state_and_empty_histories():
    feeds = {"s0": noise(2, 3), "w": noise(3), "u": noise(0, 2, 3)}
    node = op("Scan", "s0 u u", "y o p", body=scan_body(), num_scan_inputs=2)
    expected = {"y": feeds["s0"], "o": feeds["u"], "p": feeds["u"]}
    check([node], feeds, expected, shapes={"u": ["steps", "rows", 3]})


def test_the_scan_of_opset_8_pads_each_rows_history():
    body = subgraph([op("Add", "s a", "next")], "s a", "next next")
    node = op("Scan", "lengths s0 u", "y all", body=body, num_scan_inputs=1, directions=[1])
    feeds = {"lengths": i64([3, 2, 0]), "s0": f32([0, 10, 20]), "u": f32([[1, 2, 4]] * 3)}
    expected = {"y": f32([7, 13, 20]), "all": f32([[4, 6, 7], [12, 13, 0], [0, 0, 0]])}
    check([node], feeds, expected, opset=8)
    feeds["lengths"] = i64([4, 0, 0])
    assert_refused(build([node], feeds, expected, opset=8), feeds, "only 3 steps")


@pytest.mark.parametrize(
    ("steps", "attributes", "message"),
    [
        (5, {}, "has 5 steps, expected 4"),
        (4, {"scan_input_axes": [0, 3]}, "axis is 3"),
        (4, {"scan_output_axes": [0, 4]}, "axis is 4"),
        (4, {"scan_input_axes": [0]}, "1 input axes, expected 2"),
    ],
)
def test_a_faulty_scan_is_refused(steps, attributes, message):
    feeds = {"s0": noise(2, 3), "w": noise(3), "u": noise(4, 2, 3), "v": noise(steps, 2, 3)}
    node = op("Scan", "s0 u v", "y o p", body=scan_body(), num_scan_inputs=2, **attributes)
    assert_refused(build([node], feeds, node.output), feeds, message)


# ---- Sequences and optionals ----


def test_a_loop_can_gather_tensors_of_different_sizes_in_a_sequence():
    nodes = [op("Range", "zero trip one", "part"), op("SequenceInsert", "s part zero", "next")]
    body = loop_body(nodes, "s", "next", {"zero": i64(0), "one": i64(1)})
    nodes = [
        op("SequenceEmpty", "", "empty", dtype=TensorProto.INT64),
        op("Loop", "n _ empty", "parts", body=body),
        op("ConcatFromSequence", "parts", "y", axis=0),
    ]
    parts = [np.arange(size) for size in (3, 2, 1, 0)]
    check(nodes, {"n": i64(4)}, {"parts": parts, "y": np.concatenate(parts)})


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("x", [noise(2, 3, 4), strings(list("abcdef")).reshape(1, 2, 3)])
def test_stacking_undoes_splitting(x, axis):
    nodes = [
        op("SplitToSequence", "x", "parts", axis=axis, keepdims=0),
        op("ConcatFromSequence", "parts", "y", axis=axis, new_axis=1),
    ]
    check(nodes, {"x": x}, {"parts": list(np.moveaxis(x, axis, 0)), "y": x})


@pytest.mark.parametrize(("split", "cuts"), [(i64(2), [2, 4]), (i64([1, 0, 4]), [1, 1])])
def test_a_split_is_a_size_or_a_list_of_sizes(split, cuts):
    x = noise(2, 5)
    node = op("SplitToSequence", "x split", "y", axis=1, keepdims=0)
    check([node], {"x": x, "split": split}, {"y": np.split(x, cuts, axis=1)})


def test_a_constant_split_of_one_drops_its_axis_as_unbind_is_exported():
    x = noise(2, 3)
    nodes = [
        op("SplitToSequence", "x one", "parts", axis=1, keepdims=0),
        op("SequenceAt", "parts one", "second"),
    ]
    check(nodes, {"x": x}, {"parts": list(x.T), "second": x[:, 1]}, {"one": i64(1)})


def test_the_items_of_an_input_need_not_have_their_declared_shape():
    items = [noise(2), noise(5)]
    nodes = [op("SequenceAt", "s last", "item"), op("Shape", "item", "y")]
    model = build(nodes, {"s": items}, ["y"], {"last": i64(-1)})
    model.graph.input[0].CopyFrom(helper.make_tensor_sequence_value_info("s", 1, [2]))
    assert_gives(model, {"s": items}, [i64([5])])


def test_mapping_gives_each_item_its_own_size():
    items = [noise(2), noise(5)]
    body = subgraph([op("Mul", "item w", "scaled")], "item", "scaled")
    nodes = [
        op("SequenceMap", "s", "t", body=body),
        op("SequenceErase", "t", "rest"),
        op("ConcatFromSequence", "t", "y", axis=0),
    ]
    expected = {"rest": [items[0] * 3], "y": np.concatenate(items) * 3}
    check(nodes, {"s": items, "w": f32(3)}, expected)


@pytest.mark.parametrize(
    ("node", "message"),
    [
        (op("SequenceAt", "s n", "y"), "the position is 3, expected -2 to 1"),
        (op("SequenceErase", "s n", "y"), "the position is 3, expected -2 to 1"),
        (op("SequenceInsert", "s x n", "y"), "the position is 3, expected -2 to 2"),
        (op("SequenceInsert", "s n", "y"), r"cannot insert tensor\(int64\) into seq"),
        (op("SequenceLength", "x", "y"), "expected a sequence"),
        (op("ConcatFromSequence", "s", "y", axis=1), "item 1 .* cannot be joined"),
        (op("SplitToSequence", "x sizes", "y"), "must add up to 2"),
        (op("SplitToSequence", "x", "y", axis=2), "axis is 2"),
    ],
)
def test_a_faulty_use_of_a_sequence_is_refused(node, message):
    feeds = {"s": [noise(1, 2), noise(3, 2)], "x": noise(2, 2), "n": i64(3), "sizes": i64([3, -1])}
    assert_refused(build([node], feeds, ["y"]), feeds, message)


def test_an_optional_input_may_be_left_out():
    then = subgraph([op("OptionalGetElement", "x", "a")], "", "a")
    otherwise = subgraph(
        [op("Constant", "", "b", value=numpy_helper.from_array(f32([7])))], "", "b"
    )
    nodes = [
        op("OptionalHasElement", "x", "c"),
        op("If", "c", "y", then_branch=then, else_branch=otherwise),
    ]
    model = build(nodes, {"x": noise(2)}, ["y"])
    declared = model.graph.input[0].type
    declared.CopyFrom(helper.make_optional_type_proto(declared))
    assert open_session(model).run(None, {})[0] == 7
    assert_gives(model, {"x": noise(2)}, [noise(2)])


def test_getting_the_element_of_an_empty_optional_is_refused():
    empty = op("Optional", "", "o", type=helper.make_tensor_type_proto(TensorProto.FLOAT, [2]))
    assert_refused(build([empty, op("OptionalGetElement", "o", "y")], {}, ["y"]), {}, "is empty")
