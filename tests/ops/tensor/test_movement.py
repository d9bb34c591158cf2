"""Concat, Pad, Tile and the other operators that copy or generate elements."""

from itertools import product

import numpy as np
import pytest
from onnx import TensorProto
from support.graphs import (
    assert_agrees,
    assert_refused,
    build,
    build_op,
    check,
    check_op,
    f32,
    i64,
    noise,
    op,
    refuse_op,
    run_op,
    strings,
)


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "wrap"])
@pytest.mark.parametrize(
    "pads", [(0, 0, 0, 0), (1, 2, 0, 3), (7, 9, 8, 11), (-1, 2, 3, -2), (0, -1, -2, 4)]
)
def test_pad_crops_first_and_repeats_as_far_as_it_must(mode, pads):
    x = noise(3, 5)
    sides = list(zip(pads[:2], pads[2:], strict=True))
    kept = x[
        tuple(
            slice(max(-a, 0), size + min(b, 0)) for (a, b), size in zip(sides, x.shape, strict=True)
        )
    ]
    y = np.pad(kept, np.maximum(sides, 0), mode)
    check_op("Pad", [x, i64(pads)], y, mode=mode)
    check_op("Pad", [x, i64(pads)], y, mode=mode, constant=[1])


def test_pad_fills_where_nothing_of_the_input_is_left():
    check_op("Pad", [noise(0, 2), i64([1, 0, 1, 0]), f32(7)], np.full((2, 2), 7, np.float32))
    check_op("Pad", [noise(2), i64([-3, 4]), f32(7)], f32([7, 7, 7]))
    check_op("Pad", [strings(["a"]), i64([1, 1])], strings(["", "a", ""]))
    check_op("Pad", [f32(3), i64([])], f32(3))


def test_center_crop_pad_leaves_the_odd_element_at_the_end():
    for height, width in product([1, 2, 7, 8], [4, 5]):
        assert_agrees(
            *build_op("CenterCropPad", [noise(4, 2, 5), i64([width, height])], axes=[-1, 0])
        )


@pytest.mark.parametrize(
    ("shape", "repeats"), [((), []), ((2, 3), [3, 5]), ((2, 1, 3), [1, 7, 1]), ((2, 3), [0, 2])]
)
def test_tile_repeats_each_axis(shape, repeats):
    x = noise(*shape)
    check_op("Tile", [x, i64(repeats)], np.tile(x, repeats))


def test_concat_passes_over_empty_inputs():
    parts = [noise(2, size, 3) for size in (0, 2, 0, 1)]
    check_op("Concat", parts, np.concatenate(parts, 1), axis=-2)
    check_op("Concat", parts[:1], parts[0], axis=0)


@pytest.mark.parametrize("k", [-(2**63), -4, -1, 0, 2, 5, 2**63 - 1])
def test_any_diagonal_may_bound_a_triangle(k):
    x, near = noise(2, 3, 4), max(min(k, 9), -9)
    check_op("Trilu", [x, i64(k)], np.triu(x, near))
    check_op("Trilu", [x, i64(k)], np.tril(x, near), upper=0)
    check_op("EyeLike", [x[0]], np.eye(3, 4, near, np.int32), k=k, dtype=TensorProto.INT32)


@pytest.mark.parametrize("constant", [(), (0, 1, 2)])
@pytest.mark.parametrize(
    "bounds",
    [
        (0, 0, 1),
        (5, 0, 1),
        (-3, 8, 4),
        (8, -3, -4),
        (-(2**63), 2**63 - 1, 2**62),
        (2**60, 2**60 + 3, 1),
    ],
)
def test_an_integer_range_is_exact(bounds, constant):
    check_op("Range", [*map(i64, bounds)], i64(list(range(*bounds))), constant=constant)


def test_a_float_range_does_not_drift():
    y = (np.arange(10000) * np.float64(np.float32(0.1))).astype(np.float32)
    check_op("Range", [f32(0), f32(999.95), f32(0.1)], y, rtol=1e-7, atol=0)


@pytest.mark.parametrize(
    ("attribute", "value", "expected"),
    [
        ("value_float", np.nan, f32(np.nan)),
        ("value_float", 0.0, f32(0)),
        ("value_int", -(2**63), i64(-(2**63))),
        ("value_string", "", strings("")),
        ("value_floats", [1.5, 2.0], f32([1.5, 2])),
        ("value_ints", [3], i64([3])),
        ("value_strings", ["a", "bc"], strings(["a", "bc"])),
    ],
)
def test_constant_takes_each_kind_of_value(attribute, value, expected):
    check_op("Constant", [], expected, **{attribute: value})


def test_shape_clamps_its_range():
    x = noise(2, 0, 5)
    for start, end in product([-9, -1, 0, 2, 9], repeat=2):
        check(
            [op("Shape", "x", "y", start=start, end=end)],
            {"x": x},
            {"y": i64(x.shape[start:end])},
            shapes={"x": None},
        )


def test_old_opsets_hold_their_numbers_elsewhere():
    x = noise(2, 3)
    padded = np.pad(x, [(1, 0), (0, 2)], constant_values=4)
    check_op("Pad", [x], padded, opset=1, paddings=[1, 0, 0, 2], value=4.0)
    check_op("Pad", [x], padded, opset=10, pads=[1, 0, 0, 2], value=4.0)
    check_op("Concat", [x, x], np.tile(x, (1, 2)), opset=1)
    check_op("Tile", [x, f32(3), f32(1)], np.tile(x, (1, 3)), opset=1)


@pytest.mark.parametrize("output_type", [TensorProto.UINT8, TensorProto.UINT32])
@pytest.mark.parametrize("coding", [{"bits": 3}, {"radix": 3, "group_size": 39}])
def test_unpack_undoes_pack(coding, output_type):
    codes = np.random.default_rng(0).integers(0, 3, (2, 50, 3), np.uint8)
    (words,) = run_op("Pack", [codes], axis=1, output_type=output_type, **coding)
    check_op("Unpack", [words, i64(50)], codes, axis=1, **coding)


def test_det_pivots_and_takes_empty_matrices():
    x = np.stack(
        [noise(4, 4), np.eye(4, dtype=np.float32)[[1, 0, 2, 3]], np.ones((4, 4), np.float32)]
    )
    check_op("Det", [x], np.linalg.det(x))
    check_op("Det", [noise(2, 0, 0)], f32([1, 1]))


@pytest.mark.parametrize(
    ("name", "inputs", "attributes", "message"),
    [
        ("Concat", [noise(2, 3), noise(3, 2)], {"axis": 0}, r"input 1 has the shape \[3, 2\]"),
        ("Concat", [noise(2, 3), noise(3)], {"axis": 0}, "input 1"),
        ("Concat", [noise(2)], {}, "'axis' is missing"),
        ("Pad", [noise(2), i64([1])], {}, "expected 2 items"),
        ("Pad", [noise(2), i64([-2, -1])], {}, "cannot be padded"),
        ("Pad", [noise(2), i64([2**63 - 1, -(2**63) + 1])], {}, "cannot be padded"),
        ("Pad", [noise(0), i64([1, 1])], {"mode": "edge"}, "no element left"),
        ("Pad", [noise(2), i64([1, 1]), noise(0)], {}, "single element"),
        ("Tile", [noise(2), i64([-1])], {}, "no negative"),
        ("Tile", [noise(2), i64([1, 1])], {}, "one item for each axis"),
        ("Tile", [noise(4), i64([2**62])], {}, "overflows"),
        ("Trilu", [noise(2)], {}, "at least 2 axes"),
        ("ReverseSequence", [noise(2, 2), i64([1, 3])], {}, "length 3, expected 0 to 2"),
        ("ReverseSequence", [noise(2, 2), i64([1])], {}, r"expected \[2\]"),
        ("Range", [i64(0), i64(5), i64(0)], {}, "'delta' is 0"),
        ("Range", [f32(0), f32(np.nan), f32(1)], {}, "has no end"),
        ("Range", [i64([]), i64(5), i64(1)], {}, "single element"),
        ("ConstantOfShape", [i64([2, -1])], {}, "no negative"),
        ("ConstantOfShape", [i64([2])], {"value": f32([])}, "single element"),
        ("Det", [noise(2, 3)], {}, "square"),
        ("Pack", [np.uint8([4])], {"bits": 2}, "a code is 4"),
        ("Pack", [np.uint8([0])], {"radix": 3, "group_size": 40}, "group_size is 40"),
        ("Unpack", [np.uint8([0]), i64(9)], {"bits": 1}, "9 codes take 2 words"),
    ],
)
def test_a_bad_node_is_explained(name, inputs, attributes, message):
    refuse_op(name, inputs, message, **attributes)


@pytest.mark.parametrize("attributes", [{}, {"value_int": 1, "value_float": 1.0}])
def test_a_constant_needs_exactly_one_value(attributes):
    assert_refused(build([op("Constant", "", "y", **attributes)], {}, ["y"]), {}, "expected one")
