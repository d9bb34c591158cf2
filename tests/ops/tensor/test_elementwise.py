"""Element-wise operators at the edges: extreme numbers, broadcasting, old opsets, bad models."""

import ml_dtypes
import numpy as np
import pytest
from support.graphs import (
    assert_agrees,
    build_op,
    check_op,
    f32,
    i64,
    noise,
    refuse_op,
    run_op,
    strings,
)

SIGNED = [np.int8, np.int16, np.int32, np.int64]
UNSIGNED = [np.uint8, np.uint16, np.uint32, np.uint64]
SPECIAL = f32([-np.inf, -100, -1, -0.0, 0, 0.5, 100, np.inf, np.nan])


@pytest.mark.parametrize("dtype", SIGNED + UNSIGNED)
@pytest.mark.parametrize(("name", "attributes"), [("Div", {}), ("Mod", {}), ("Mod", {"fmod": 1})])
@pytest.mark.parametrize("constant", [(), (1,), (0, 1)])
def test_an_integer_divided_by_zero_is_an_error(dtype, name, attributes, constant):
    operands = [np.array([4, 5], dtype), np.array([2, 0], dtype)]
    refuse_op(name, operands, "divided by zero", constant=constant, **attributes)


def test_a_float_divided_by_zero_follows_ieee():
    check_op("Div", [f32([1, -1, 0]), f32(0)], f32([np.inf, -np.inf, np.nan]))


@pytest.mark.parametrize("dtype", SIGNED)
def test_the_lowest_integer_wraps_around(dtype):
    lowest, minus_one = np.array([np.iinfo(dtype).min], dtype), np.array([-1], dtype)
    check_op("Div", [lowest, minus_one], lowest)
    check_op("Mul", [lowest, minus_one], lowest)
    check_op("Abs", [lowest], lowest)
    check_op("Neg", [lowest], lowest)
    for fmod in (0, 1):
        check_op("Mod", [lowest, minus_one], np.zeros(1, dtype), fmod=fmod)


@pytest.mark.parametrize("dtype", SIGNED + UNSIGNED)
def test_integer_operators_are_exact_at_the_ends_of_the_range(dtype):
    info = np.iinfo(dtype)
    ends = np.array([info.min + 1, info.min // 3 + 1, 1, 7, info.max // 2 + 1, info.max], dtype)
    a, b = ends[:, None], ends[None, :]
    for name, function in {
        "Add": np.add,
        "Sub": np.subtract,
        "Mul": np.multiply,
        "Div": lambda a, b: (a - np.fmod(a, b)) // b,
        "Mod": np.mod,
        "Max": np.maximum,
        "Min": np.minimum,
        "Less": np.less,
        "GreaterOrEqual": np.greater_equal,
        "Equal": np.equal,
        "BitwiseXor": np.bitwise_xor,
    }.items():
        check_op(name, [a, b], function(a, b))


def test_integer_powers_are_exact():
    check_op("Pow", [i64([3, -7, 2]), i64([38, 21, 64])], i64([3**38, (-7) ** 21, 0]))
    check_op("Pow", [i64([1, -1, -1, 5, 0]), np.int32([-3, -3, -4, -1, -1])], i64([1, -1, 1, 0, 0]))
    check_op("Pow", [i64([9, 2]), f32([0.5, 10])], i64([3, 1024]))


@pytest.mark.parametrize("dtype", SIGNED)
def test_a_shift_out_of_range_leaves_only_the_sign(dtype):
    x, amounts = np.array([[-5], [5]], dtype), np.array([-1, 8 * dtype().itemsize, 100], dtype)
    check_op("BitShift", [x, amounts], np.zeros((2, 3), dtype), direction="LEFT")
    check_op("BitShift", [x, amounts], np.array([[-1] * 3, [0] * 3], dtype), direction="RIGHT")


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize(("name", "function"), [("Max", np.maximum), ("Min", np.minimum)])
def test_nan_wins_from_either_side(dtype, name, function):
    a, b = SPECIAL.astype(dtype)[:, None], SPECIAL.astype(dtype)[None, :]
    check_op(name, [a, b], function(a, b))
    check_op(name, [a, b, a.T], function(a, b))


@pytest.mark.parametrize(
    "name",
    [
        "Relu",
        "LeakyRelu",
        "Elu",
        "Selu",
        "Sigmoid",
        "Tanh",
        "Softplus",
        "HardSigmoid",
        "Sign",
        "Erf",
    ],
)
def test_activations_keep_nan_and_make_none_from_infinity(name):
    (result,) = run_op(name, [SPECIAL])
    assert np.isnan(result).tolist() == np.isnan(SPECIAL).tolist()


def test_prelu_makes_no_nan_from_infinity():
    check_op("PRelu", [SPECIAL, f32([0.5])], np.where(SPECIAL < 0, SPECIAL / 2, SPECIAL))


def test_softplus_does_not_overflow():
    check_op("Softplus", [f32([-1000, 1000])], f32([0, 1000]))


@pytest.mark.parametrize("constant", [(), (1, 2)])
def test_clip_keeps_nan_and_prefers_the_upper_bound(constant):
    check_op("Clip", [SPECIAL, f32(-1), f32(2)], np.clip(SPECIAL, -1, 2), constant=constant)
    check_op("Clip", [SPECIAL, None, f32(2)], np.minimum(SPECIAL, 2), constant=constant)
    check_op("Clip", [f32([0, 9]), f32(5), f32(3)], f32([3, 3]), constant=constant)
    check_op("Clip", [f32(7), f32([0]), f32([3])], f32(3), constant=constant)


@pytest.mark.parametrize(
    "shapes",
    [
        [(), (), ()],
        [(0,), (1,), ()],
        [(3, 1, 0), (1, 4, 1), (1,)],
        [(5, 1, 67), (3, 1), (5, 3, 67)],
        [(1, 300), (300, 1), ()],
        [(2, 1, 2, 1, 2, 1), (3, 1, 3, 1, 3), (2, 1)],
    ],
)
def test_operands_broadcast_as_in_numpy(shapes):
    a, b, c = (noise(*shape, seed=i) for i, shape in enumerate(shapes))
    check_op("Sub", [a, b], np.asarray(a - b))
    check_op("Mean", [a, b, c], np.asarray((a + b + c) / np.float32(3)))
    check_op("Where", [np.asarray(a > 0), b, c], np.where(a > 0, b, c))


def test_strings_are_compared_and_chosen():
    a, b = strings(["", "oak", "oak", "elm"]), strings(["", "oak", "oaks", "elk"])
    check_op("Equal", [a, b], np.array([True, True, False, False]))
    check_op("Where", [np.array([[True], [False]]), a, b], np.stack([a, b]))


def test_narrow_floats_round_once():
    a, b = noise(200, dtype=ml_dtypes.bfloat16), noise(200, dtype=ml_dtypes.bfloat16, seed=1)
    check_op("Div", [a, b], a / b, rtol=0, atol=0)


def test_before_opset_7_an_operand_starts_at_the_given_axis():
    a, b = noise(2, 3, 4, 3), noise(3)
    check_op("Add", [a, b], a + b[:, None, None], opset=6, broadcast=1, axis=1)
    check_op("Less", [a, b], a < b, opset=1, broadcast=1)
    check_op("PRelu", [a, b], np.where(a < 0, a * b[:, None, None], a), opset=6)
    refuse_op("Mul", [a, noise(4, 3)], "does not fit", opset=6, broadcast=1, axis=3)


def test_old_attributes_are_understood():
    x = noise(9)
    check_op("Clip", [x], np.maximum(x, -0.5), opset=6, min=-0.5)
    check_op("Relu", [x], np.maximum(x, 0), opset=1, consumed_inputs=[0])
    check_op("Selu", [f32([-50, 1])], f32([-1.6732 * 1.0507, 1.0507]), opset=1, rtol=1e-6, atol=0)


@pytest.mark.parametrize("negative", [0, 1])
@pytest.mark.parametrize("positive", [0, 1])
def test_is_inf_detects_the_chosen_signs(negative, positive):
    assert_agrees(*build_op("IsInf", [SPECIAL], detect_negative=negative, detect_positive=positive))


@pytest.mark.parametrize(
    ("name", "inputs", "attributes", "message"),
    [
        ("Add", [noise(2, 3), noise(2)], {}, r"\[2, 3\] and \[2\] do not broadcast"),
        ("Add", [noise(2), i64([1, 2])], {}, "holds int64, expected float"),
        ("Sqrt", [i64([4])], {}, "expected a tensor of a floating-point type"),
        ("Mod", [i64([4]), i64([3])], {"fmod": 2}, "fmod is 2"),
        ("BitShift", [i64([4]), i64([3])], {"direction": "UP"}, "'LEFT', 'RIGHT'"),
        ("Gelu", [noise(2)], {"approximate": "fast"}, "'none', 'tanh'"),
        ("Clip", [noise(2), noise(2)], {}, "min has shape"),
        ("SwiGLU", [noise(2, 3), noise(3)], {}, r"expected \[2, 3\]"),
    ],
)
def test_a_bad_node_is_explained(name, inputs, attributes, message):
    refuse_op(name, inputs, message, **attributes)
