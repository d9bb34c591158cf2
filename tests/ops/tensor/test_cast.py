"""Casts between every pair of types, to and from text, and of bare bits."""

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper
from support.graphs import (
    assert_agrees,
    build_op,
    check,
    check_op,
    f32,
    i64,
    op,
    refuse_op,
    run_onnxruntime,
    strings,
)

NOT_NUMBERS = {"UNDEFINED", "STRING", "COMPLEX64", "COMPLEX128"}
NUMBERS = {name: code for name, code in TensorProto.DataType.items() if name not in NOT_NUMBERS}


def dtype_of(name):
    return helper.tensor_dtype_to_np_dtype(NUMBERS[name])


@pytest.mark.parametrize("source", NUMBERS)
def test_one_is_one_in_every_type(source):
    nodes = [op("Cast", "x", name, to=code) for name, code in NUMBERS.items()]
    expected = {name: np.ones(3, dtype_of(name)) for name in NUMBERS}
    check(nodes, {"x": np.ones(3, dtype_of(source))}, expected, rtol=0, atol=0)


@pytest.mark.parametrize("saturate", [0, 1])
@pytest.mark.parametrize(
    "target", [name for name in NUMBERS if name.startswith("FLOAT8E") and "M0" not in name]
)
def test_every_float16_rounds_to_8_bits_as_in_the_reference(target, saturate):
    x = np.arange(2**16, dtype=np.uint16).view(np.float16)
    with np.errstate(all="ignore"):
        assert_agrees(*build_op("Cast", [x], to=NUMBERS[target], saturate=saturate), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("mode", "expected"),
    [("up", [1, 2, 2, 2, 0.5]), ("down", [1, 1, 1, 1, 0.25]), ("nearest", [1, 1, 2, 2, 0.25])],
)
def test_round_mode_picks_the_power_of_two(mode, expected):
    x, y = f32([1, 1.25, 1.5, 1.75, 0.3]), f32(expected).astype(ml_dtypes.float8_e8m0fnu)
    check_op("Cast", [x], y, to=TensorProto.FLOAT8E8M0, round_mode=mode, rtol=0, atol=0)


def test_a_float_beyond_four_bits_becomes_zero():
    check_op(
        "Cast", [f32([-9, -8, 7, 8])], np.array([0, -8, 7, 0], ml_dtypes.int4), to=TensorProto.INT4
    )


def test_floats_lose_their_fraction_and_integers_their_high_bits():
    check_op("Cast", [f32([-1.9, -0.5, 0.5, 2.9])], np.int32([-1, 0, 0, 2]), to=TensorProto.INT32)
    check_op("Cast", [i64([200, -129, 2**40 + 3])], np.int8([-56, 127, 3]), to=TensorProto.INT8)
    check_op("Cast", [f32([0.1, -0.0, np.nan])], np.array([True, False, True]), to=TensorProto.BOOL)
    check_op("Cast", [i64([256, 0])], np.array([True, False]), to=TensorProto.BOOL)


def test_a_float_beyond_int64_becomes_the_nearest_one():
    check_op(
        "Cast", [f32([np.inf, -1e30, np.nan])], i64([2**63 - 1, -(2**63), 0]), to=TensorProto.INT64
    )


@pytest.mark.parametrize("middle", [TensorProto.INT32, TensorProto.FLOAT16, TensorProto.BOOL])
def test_a_lossy_cast_in_a_chain_takes_effect(middle):
    x = f32([0.3, -7.77, 1234.567])
    nodes = [op("Cast", "x", "m", to=middle), op("Cast", "m", "y", to=TensorProto.FLOAT)]
    y = x.astype(helper.tensor_dtype_to_np_dtype(middle)).astype(np.float32)
    check(nodes, {"x": x}, {"y": y}, rtol=0, atol=0)


@pytest.mark.parametrize(
    "x",
    [
        f32([0.1, -2, 1e-9, 123456792, np.inf, -np.inf, np.nan]),
        np.array([1 / 3, 1e300]),
        i64([-(2**63), 0, 2**63 - 1]),
        np.array([2**64 - 1], np.uint64),
        np.array([True, False]),
    ],
)
def test_numbers_are_written_as_onnx_runtime_writes_them(x):
    assert_agrees(*build_op("Cast", [x], to=TensorProto.STRING, opset=19), run_onnxruntime)


def test_text_is_read_as_numbers():
    x = strings(["3.5", " -1e2 ", "+INF", "-inf", "NaN", "1E-2"])
    check_op("Cast", [x], f32([3.5, -100, np.inf, -np.inf, np.nan, 0.01]), to=TensorProto.FLOAT)
    x = strings(["9007199254740993", "-9223372036854775808", "100.5", "010"])
    check_op("Cast", [x], i64([2**53 + 1, -(2**63), 100, 10]), to=TensorProto.INT64)
    check_op("Cast", [x], x, to=TensorProto.STRING)


@pytest.mark.parametrize("text", ["", "seven", "1.5 m", "1,5", "1\x002"])
@pytest.mark.parametrize("to", [TensorProto.FLOAT, TensorProto.INT64])
def test_text_that_is_no_number_is_an_error(text, to):
    refuse_op("Cast", [strings([text])], "is not a number", to=to)


def test_opset_1_names_the_type():
    check_op("Cast", [f32([1.5])], np.array([1.5]), to="DOUBLE", opset=1)
    refuse_op("Cast", [f32([1.5])], "names no element type", to="QUAD", opset=1)


def test_bit_cast_needs_types_of_one_width():
    check_op("BitCast", [f32([1, -2])], f32([1, -2]).view(np.uint32), to=TensorProto.UINT32)
    refuse_op("BitCast", [f32([1, -2])], "int64 has 64 bits, expected 32", to=TensorProto.INT64)


@pytest.mark.parametrize(("to", "message"), [(99, "names no element type"), (14, "complex64")])
def test_a_bad_target_is_explained(to, message):
    refuse_op("Cast", [f32([1])], message, to=to)
