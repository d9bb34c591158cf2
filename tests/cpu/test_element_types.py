"""Tuned kernels on types other than float, against the reference kernels."""

import numpy as np
import pytest
from onnx.helper import np_dtype_to_tensor_dtype
from support.graphs import REFERENCE, build_op, i64, noise, run
from support.tuned import assert_exact, tuned_answers

INTEGERS = [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64]
TYPES = [np.bool_, *INTEGERS, np.float16, np.float32, np.float64]
COMPARISONS = ["Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"]


def numbers(dtype, seed=0):
    """Several blocks of small numbers, of which the last also hold the type's extremes."""
    random = np.random.default_rng(seed)
    small = random.uniform(-99, 99, 1237)
    if dtype == np.bool_:
        return small > 0
    if np.issubdtype(dtype, np.integer):
        values, limits = small.astype(np.int64).astype(dtype), np.iinfo(dtype)
        extremes = [
            limits.min,
            limits.max,
            limits.max // 2 + 1,
            limits.min + 1,
            -1 * limits.min // 2,
        ]
    else:
        values, limits = small.astype(dtype), np.finfo(dtype)
        large = [
            x
            for x in (300.5, -7e4, 2.0**31, -(2.0**31), 5e9, 2.0**63)
            if abs(x) < float(limits.max)
        ]
        extremes = [np.nan, np.inf, -np.inf, -0.0, limits.max, limits.tiny, *large]
    values[-300:] = random.choice(np.array([*extremes, *values[:4]], dtype), 300)
    return values


@pytest.mark.parametrize("source", TYPES)
def test_casts_between_all_types(source):
    for target in TYPES:
        assert_exact(
            *build_op("Cast", [numbers(source)], to=np_dtype_to_tensor_dtype(np.dtype(target)))
        )


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_functions_wrap_around(dtype):
    x, y = numbers(dtype), numbers(dtype, 1)
    y[y == 0], y[-50:] = 3, np.array(-1).astype(dtype)
    for name in ["Abs", "Sign", "BitwiseNot"]:
        assert_exact(*build_op(name, [x]))
    bitwise = ["BitwiseAnd", "BitwiseOr", "BitwiseXor"]
    for name in ["Add", "Sub", "Mul", "Div", "Mod", "Min", "Max", *bitwise, *COMPARISONS]:
        assert_exact(*build_op(name, [x, y]))
    assert_exact(*build_op("Mod", [x, y], fmod=1))
    for direction in ["LEFT", "RIGHT"]:
        assert_exact(*build_op("BitShift", [x, y], direction=direction))


@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.int64])
@pytest.mark.parametrize("operator", ["Div", "Mod"])
def test_a_zero_divisor_fails_the_run_whichever_thread_meets_it(operator, dtype):
    ones = np.ones(100_000, dtype)
    divisors = ones.copy()
    divisors[-7] = 0
    with pytest.raises(Exception, match="an integer is divided by zero"):
        run(*build_op(operator, [ones, divisors]), threads=3)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_real_functions_treat_nan_alike(dtype):
    x, y = numbers(dtype), numbers(dtype, 1)
    for name in ["IsNaN", "IsInf", "Floor", "Sign"]:
        assert_exact(*build_op(name, [x]))
    for name in ["Min", "Max", *COMPARISONS]:
        assert_exact(*build_op(name, [x, y]))


def test_logic():
    x, y = numbers(np.bool_), numbers(np.bool_, 1)
    assert_exact(*build_op("Not", [x]))
    for name in ["And", "Or", "Xor", "Equal"]:
        assert_exact(*build_op(name, [x, y]))
    for dtype in TYPES:
        assert_exact(*build_op("Where", [x, numbers(dtype), numbers(dtype, 1)]))


@pytest.mark.parametrize("dtype", [np.bool_, np.int8, np.uint8, np.uint16])
@pytest.mark.parametrize("axis", [0, 1])
def test_extremes_of_small_integers(dtype, axis):
    x = numbers(dtype)[-1200:].reshape(30, 40)
    for kind in ["Max", "Min"]:
        assert_exact(*build_op(f"Reduce{kind}", [x, i64([axis])]))
        assert_exact(*build_op(f"Arg{kind}", [x], axis=axis))


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_resized_bytes_are_rounded_and_saturated(dtype, mode):
    image = numbers(dtype)[-1200:].reshape(1, 20, 20, 3)
    # The weights of a doubling are exact in floats, so that ties round alike.
    assert_exact(*build_op("Resize", [image, None, None, i64([1, 40, 20, 3])], mode=mode))


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.uint16])
@pytest.mark.parametrize(
    ("scales", "axis", "block_size"),
    [
        ((), 1, 0),
        ((6,), 0, 0),
        ((8,), 1, 0),
        ((25,), -1, 0),
        ((6, 2, 25), 1, 4),
        ((6, 8, 5), 2, 5),
        ((6, 3, 25), 1, 3),
    ],
)
@pytest.mark.parametrize("has_zero", [False, True])
def test_quantising_with_many_scales(dtype, scales, axis, block_size, has_zero):
    x = numbers(np.float32)[-1200:].reshape(6, 8, 25)
    scale = np.asarray(np.abs(noise(*scales, 1)[..., 0]) + np.float32(0.01))
    parameters = [scale, numbers(dtype)[: scale.size].reshape(scales)][: 1 + has_zero]
    options = {"axis": axis, "block_size": block_size}
    output_dtype = np_dtype_to_tensor_dtype(np.dtype(dtype))
    model, feeds = build_op(
        "QuantizeLinear", [x, *parameters], output_dtype=output_dtype, **options
    )
    assert_exact(model, feeds)
    (quantized,) = run(model, feeds, **REFERENCE)
    assert_exact(*build_op("DequantizeLinear", [quantized, *parameters], **options))


def test_a_long_running_sum_keeps_its_digits():
    x = np.full(200_000, 0.1, np.float32)
    for (sums,) in tuned_answers(*build_op("CumSum", [x, i64(0)])):
        np.testing.assert_allclose(sums, np.cumsum(x, dtype=np.float64), rtol=1e-7)
