"""Reshape, Slice, Split and the other views, with their second inputs fed and constant."""

from itertools import product

import numpy as np
import pytest
from support.graphs import (
    PATHS,
    assert_agrees,
    assert_close,
    build,
    build_op,
    check,
    check_op,
    f32,
    i64,
    noise,
    op,
    open_session,
    refuse_op,
    run_onnxruntime,
)

LOWEST, HIGHEST = -(2**63), 2**63 - 1


@pytest.fixture(params=[(), (1, 2, 3, 4)], ids=["fed", "constant"])
def constant(request):
    return request.param


@pytest.mark.parametrize(
    ("before", "shape", "allowzero", "after"),
    [
        ((2, 3, 4), [0, -1], 0, (2, 12)),
        ((2, 3, 4), [4, 0, 2, 1], 0, (4, 3, 2, 1)),
        ((1, 1), [], 0, ()),
        ((), [1, -1], 0, (1, 1)),
        ((0, 12), [0, -1, 4], 0, (0, 3, 4)),
        ((0, 12), [-1, 4], 0, (0, 4)),
        ((3, 0), [0, 7, 0], 1, (0, 7, 0)),
    ],
)
def test_reshape_copies_zeros_and_infers_the_rest(before, shape, allowzero, after, constant):
    x = noise(*before)
    check_op("Reshape", [x, i64(shape)], x.reshape(after), allowzero=allowzero, constant=constant)


def test_a_size_read_from_another_tensor_still_copies_when_it_is_zero():
    nodes = [op("Shape", "other", "sizes"), op("Reshape", "x sizes", "r"), op("Shape", "r", "y")]
    shapes = {"x": ["a", "b"], "other": ["c", "d"]}
    check(nodes, {"x": noise(2, 3), "other": noise(0, 3)}, {"y": i64([2, 3])}, shapes=shapes)


def sliced(size, start, end, step):
    """The positions that ONNX keeps. Unlike Python's, a backward start never falls below 0."""
    if step < 0 and end in (HIGHEST, 2**31 - 1):  # ONNX Runtime's way of saying "no end".
        end = LOWEST
    start, end = (value + size if value < 0 else value for value in (start, end))
    if step > 0:
        return range(min(max(start, 0), size), min(max(end, 0), size), step)
    return range(min(max(start, 0), size - 1), min(max(end, -1), size - 1), step)


@pytest.mark.parametrize("options", PATHS.values(), ids=PATHS)
def test_slice_clamps_every_start_and_end(options):
    feeds = {"x": noise(2, 4), "starts": i64([0]), "ends": i64([0]), "steps": i64([1])}
    node = op("Slice", "x starts ends axes steps", "y")
    model = build([node], feeds, ["y"], {"axes": i64([-1])}, shapes={"x": [2, "size"]})
    session = open_session(model, **options)
    bounds = [LOWEST, -5, -4, -1, 0, 1, 3, 4, 5, 2**31 - 1, HIGHEST]
    for size, start, end, step in product(
        [0, 1, 4], bounds, bounds, [LOWEST, -2, -1, 1, 3, HIGHEST]
    ):
        x = noise(2, size)
        feeds = {"x": x, "starts": i64([start]), "ends": i64([end]), "steps": i64([step])}
        assert_close(session.run(None, feeds), [x[:, list(sliced(size, start, end, step))]])


@pytest.mark.parametrize("step", [-2, 1])
def test_the_size_of_a_slice_is_right_when_the_axis_is_symbolic(step):
    bounds = [LOWEST, -3, -1, 0, 2, HIGHEST]
    cuts = {f"y{i}": cut for i, cut in enumerate(product(bounds, bounds))}
    constants = {str(value): i64([value]) for value in [*bounds, step]}
    nodes = []
    for name, (start, end) in cuts.items():
        nodes += [
            op("Slice", f"x {start} {end} 0 {step}", f"{name}cut"),
            op("Size", f"{name}cut", name),
        ]
    for size in (0, 1, 2, 7):
        expected = {name: i64(len(sliced(size, *cut, step))) for name, cut in cuts.items()}
        check(nodes, {"x": noise(size)}, expected, constants, shapes={"x": ["size"]})


def test_views_of_views_read_the_right_elements():
    x = noise(4, 6, 5)
    nodes = [
        op("Transpose", "x", "turned", perm=[2, 0, 1]),
        op("Slice", "turned last lowest first back", "reversed"),
        op("Split", "reversed", "left right", axis=2, num_outputs=2),
        op("Reshape", "right rows", "matrix"),
        op("Unsqueeze", "matrix first", "batch"),
        op("Expand", "batch twice", "y"),
    ]
    constants = {"last": i64([-1]), "lowest": i64([LOWEST]), "first": i64([0]), "back": i64([-2])}
    constants |= {"rows": i64([-1, 6]), "twice": i64([2, 1, 1])}
    left, right = np.split(x.transpose(2, 0, 1)[::-2], 2, axis=2)
    check(
        nodes, {"x": x}, {"left": left, "y": np.tile(right.reshape(1, -1, 6), (2, 1, 1))}, constants
    )


def test_split_takes_sizes_or_makes_the_last_part_smaller(constant):
    x = noise(2, 7)
    check_op(
        "Split", [x, i64([3, 0, 4])], tuple(np.split(x, [3, 3], 1)), axis=-1, constant=constant
    )
    check_op("Split", [x], tuple(np.split(x, [3, 6], 1)), axis=1, num_outputs=3)
    check_op("Split", [x[:0]], (x[:0], x[:0]), num_outputs=2)


def test_each_of_many_parts_starts_where_the_last_ended():
    sizes = np.arange(3000) % 4
    x = noise(2, int(sizes.sum()))
    check_op("Split", [x, sizes], tuple(np.split(x, sizes.cumsum()[:-1], 1)), axis=1, constant=[1])


def test_squeeze_and_unsqueeze_take_axes_in_any_order(constant):
    x = noise(1, 3, 1, 2)
    check_op("Squeeze", [x, i64([-2, 0])], x.reshape(3, 2), constant=constant)
    check_op("Squeeze", [x, i64([0, 0])], x[0], constant=constant)
    check_op("Squeeze", [x, i64([])], x.reshape(3, 2), constant=constant)
    check_op("Unsqueeze", [x, i64([-1, 1])], x.reshape(1, 1, 3, 1, 2, 1), constant=constant)
    check([op("Squeeze", "x", "y")], {"x": x}, {"y": x.reshape(3, 2)}, shapes={"x": list("abcd")})


def test_expand_broadcasts_both_ways(constant):
    x = noise(3, 1)
    check_op("Expand", [x, i64([2, 1, 4])], np.broadcast_to(x, (2, 3, 4)), constant=constant)
    check_op("Expand", [x, i64([0])], x[:, :0], constant=constant)
    check_op("Expand", [x, i64([])], x, constant=constant)


@pytest.mark.parametrize("mode", ["DCR", "CRD"])
def test_blocks_move_between_depth_and_space(mode):
    x = noise(2, 18, 2, 4)
    assert_agrees(*build_op("DepthToSpace", [x], blocksize=3, mode=mode, opset=13), run_onnxruntime)
    nodes = [
        op("DepthToSpace", "x", "wide", blocksize=3, mode=mode),
        op("SpaceToDepth", "wide", "y", blocksize=3, mode=mode),
    ]
    for feed, shape in product([x, x[:0]], [None, list("nchw")]):
        check(nodes, {"x": feed}, {"y": feed}, shapes={"x": shape})


def test_old_opsets_hold_their_lists_in_attributes():
    x = noise(1, 4, 3)
    check_op("Reshape", [x], x.reshape(1, 12), opset=4, shape=[0, -1])
    check_op("Squeeze", [x], x[0], opset=11, axes=[0])
    check_op("Squeeze", [x], x[0], opset=1)
    check_op("Unsqueeze", [x], x[..., None], opset=11, axes=[-1])
    check_op("Slice", [x], x[:, 1:-1], opset=9, starts=[1], ends=[-1], axes=[1])
    check_op("Split", [x], (x[:, :1], x[:, 1:]), opset=11, axis=1, split=[1, 3])
    check_op("Split", [x, f32([1, 3])], (x[:, :1], x[:, 1:]), opset=1, axis=1)


@pytest.mark.parametrize(
    ("name", "lists", "attributes", "message"),
    [
        ("Reshape", [[4, 2]], {}, r"\[2, 3\] cannot become \[4, 2\]"),
        ("Reshape", [[4, -1]], {}, "cannot become"),
        ("Reshape", [[0, -1]], {"allowzero": 1}, "cannot become"),
        ("Reshape", [[-1, -1]], {}, "single -1"),
        ("Reshape", [[-2, -3]], {}, "no negative size"),
        ("Reshape", [[2, 3, 0]], {}, "copies axis 2"),
        ("Reshape", [[2**62, 2**62, 6]], {}, "cannot become"),
        ("Reshape", [[1] * 11 + [2, 3]], {}, "limit"),
        ("Reshape", [[[2], [3]]], {}, "expected a vector"),
        ("Flatten", [], {"axis": 3}, "expected -2 to 2"),
        ("Squeeze", [[0]], {}, "size is not 1"),
        ("Unsqueeze", [[1, -3]], {}, "twice"),
        ("Unsqueeze", [[3]], {}, "expected -3 to 2"),
        ("Transpose", [], {"perm": [0, 0]}, "twice"),
        ("Transpose", [], {"perm": [0, 2, 1]}, "perm has 3 axes"),
        ("Expand", [[4, 2, 2]], {}, "do not broadcast"),
        ("Expand", [[4, -1, 3]], {}, "no negative"),
        ("Expand", [[2**40, 2**40, 1, 1]], {}, "more elements than any memory"),
        ("Slice", [[0], [1], [0], [0]], {}, "step for axis 0 is 0"),
        ("Slice", [[0, 0], [1]], {}, "'ends' has 1 items, expected 2"),
        ("Slice", [[0], [1], [2]], {}, "axis is 2"),
        ("Slice", [[0] * 3, [1] * 3], {}, "too many"),
        ("Split", [[1]], {}, "add up to 1"),
        ("Split", [[1, 1]], {}, "one size for each"),
        ("Split", [], {"num_outputs": 2}, "num_outputs is 2"),
        ("DepthToSpace", [], {"blocksize": 0}, "blocksize is 0"),
        ("SpaceToDepth", [], {"blocksize": 1}, "expected batch, channels"),
    ],
)
def test_a_bad_view_is_explained(name, lists, attributes, message, constant):
    refuse_op(name, [noise(2, 3), *map(i64, lists)], message, constant=constant, **attributes)


def test_a_list_may_come_as_a_matrix_of_one_row():
    check_op("Pad", [f32([1, 2]), i64([[1, 0]])], f32([0, 1, 2]))
