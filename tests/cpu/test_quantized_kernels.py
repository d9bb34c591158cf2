"""The tuned kernels for quantised operators, against the reference kernels on random shapes."""

import numpy as np
import pytest
from ml_dtypes import bfloat16
from support.graphs import REFERENCE, assert_close, build, build_op, f32, noise, op, run
from support.quantized import assert_within_a_step, integers, nbits_operands, scales
from support.tuned import tuned_answers


class Dice:
    def __init__(self, seed):
        self.seed, self.rng = seed, np.random.default_rng(seed)

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def between(self, low, high, count=None):
        return self.rng.integers(low, high + 1, count).tolist()

    def byte_type(self):
        return self.pick(np.uint8, np.int8)

    def bytes(self, *shape, dtype):
        return integers(*shape, dtype=dtype, seed=self.between(0, 1000))

    def weights(self, *shape, channels):
        """Weights of some range, with a few large ones, and their zero points."""
        dtype = self.byte_type()
        values = self.bytes(*shape, dtype=dtype) // self.pick(1, 2, 4, 16)
        values.flat[::997] = np.iinfo(dtype).max - values.flat[::997] % 2 * self.pick(0, 64)
        zeros = [self.bytes(dtype=dtype), self.bytes(channels, dtype=dtype)]
        return values, self.pick(None, np.zeros(channels, dtype), *zeros)

    def window(self, spatial):
        return {
            "kernel_shape": self.between(1, 3, spatial),
            "strides": self.between(1, 2, spatial),
            "dilations": self.between(1, 2, spatial),
            "pads": self.pick([0] * 2 * spatial, self.between(0, 2, 2 * spatial)),
        }


def assert_exact(model, feeds):
    expected = run(model, feeds, **REFERENCE)
    for outputs in tuned_answers(model, feeds):
        assert_close(outputs, expected, rtol=0, atol=0)


def channels_last(x):
    return np.moveaxis(np.ascontiguousarray(np.moveaxis(x, 1, -1)), -1, 1)


@pytest.mark.parametrize("seed", range(40))
def test_integer_products_are_exact(seed):
    dice = Dice(seed)
    rows, depth, columns = (
        dice.pick(1, 5, 13, 130, 500),
        dice.pick(1, 7, 64, 132),
        dice.pick(1, 17, 48, 64, 200),
    )
    left, right = dice.pick(((), ()), ((2,), ()), ((), (2,)), ((2, 1), (3,)))
    dtype = dice.byte_type()
    a, a_zero = (
        dice.bytes(*left, rows, depth, dtype=dtype),
        dice.pick(None, dice.bytes(dtype=dtype)),
    )
    b, b_zero = dice.weights(*right, depth, columns, channels=columns)
    inputs = [dice.pick(a, np.asfortranarray(a)), b, a_zero, b_zero]
    assert_exact(*build_op("MatMulInteger", inputs, constant=dice.pick((), (1, 3), (1, 2, 3))))


@pytest.mark.parametrize("weight", [1, 8, 16, 17, 31, 32, 51, 63, 64, 65, 127, 128])
def test_sums_in_shorts_are_exact_at_their_extremes(weight):
    signs = np.random.default_rng(weight).choice([-1, 1], (1024, 48))
    signs[:, :16], signs[:, 16:32] = 1, -1
    b = np.clip(signs * weight, -128, 127).astype(np.int8)
    b[100:] //= 32  # Which makes runs worth while.
    a = np.concatenate([b.T > 0, b.T < 0]).astype(np.uint8) * np.uint8(255)
    for outputs in tuned_answers(*build_op("MatMulInteger", [a, b], constant=(1,))):
        np.testing.assert_array_equal(outputs[0], a.astype(np.int64) @ b)


@pytest.mark.parametrize("seed", range(60))
def test_integer_convolutions_are_exact(seed):
    dice = Dice(seed)
    spatial = dice.pick(1, 2, 2, 3)
    groups, channels, filters = dice.pick(
        (1, 3, 20), (1, 16, 70), (3, 4, 5), (2, 5, 17), (4, 1, 2), (21, 1, 1), (80, 1, 1)
    )
    window, dtype = dice.window(spatial), dice.byte_type()
    x = dice.bytes(
        dice.between(1, 2), groups * channels, *dice.between(5, 40 // spatial, spatial), dtype=dtype
    )
    w, w_zero = dice.weights(
        groups * filters, channels, *window["kernel_shape"], channels=groups * filters
    )
    inputs = [dice.pick(x, channels_last(x)), w, dice.pick(None, dice.bytes(dtype=dtype)), w_zero]
    assert_exact(
        *build_op("ConvInteger", inputs, constant=dice.pick((), (1, 3)), group=groups, **window)
    )


@pytest.mark.parametrize("seed", range(16))
def test_pooling_bytes_is_exact(seed):
    dice = Dice(seed)
    spatial = dice.pick(1, 2, 2, 3)
    window = dice.window(spatial)
    window["pads"] = [
        min(pad, window["kernel_shape"][i % spatial] - 1) for i, pad in enumerate(window["pads"])
    ]
    x = dice.bytes(2, dice.pick(3, 16, 70), *dice.between(5, 12, spatial), dtype=dice.byte_type())
    assert_exact(
        *build_op("MaxPool", [dice.pick(x, channels_last(x))], ceil_mode=dice.pick(0, 1), **window)
    )


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize("shape", [(), (3, 7), (2, 33, 1021)])
def test_conversions_are_exact(dtype, shape):
    x = np.asarray(np.round(noise(*shape) * 200) * f32(0.05))  # Half of them are near ties.
    parameters = [f32(0.1), integers(dtype=dtype)]
    assert_exact(*build_op("DynamicQuantizeLinear", [x.T], 3))
    x.flat[:3] = [np.nan, np.inf, -1e30]
    assert_exact(*build_op("QuantizeLinear", [x.T, *parameters]))
    assert_exact(*build_op("DequantizeLinear", [integers(*shape, dtype=dtype).T, *parameters]))


@pytest.mark.parametrize("seed", range(40))
def test_epilogues_agree_with_the_graph_as_written(seed):
    dice = Dice(seed)
    filters, dtype = dice.pick(5, 64, 70), dice.byte_type()
    groups = dice.pick(1, filters)
    w, w_zero = dice.weights(filters, filters // groups, 3, 3, channels=filters)
    w_zero = np.array(0, w.dtype) if w_zero is None else w_zero
    constants = {
        "x_scale": scales(),
        "x_zero": dice.bytes(dtype=dtype),
        "w": w,
        "w_scale": scales(*w_zero.shape) / f32(20 if groups == 1 else 3),
        "w_zero": w_zero,
        "bias": noise(filters),
        "y_scale": f32(0.05),
        "y_zero": dice.bytes(dtype=dice.byte_type()),
    }
    nodes = [
        op("DequantizeLinear", "x x_scale x_zero", "xf"),
        op("DequantizeLinear", "w w_scale w_zero", "wf", axis=0),
        op("Conv", "xf wf bias", "c", group=groups, pads=[1] * 4),
        dice.pick(op("Identity", "c", "s"), op("Add", "c residual", "s")),
        op(dice.pick("Identity", "Relu", "HardSwish", "Tanh"), "s", "t"),
        dice.pick(op("Identity", "t", "y"), op("QuantizeLinear", "t y_scale y_zero", "y")),
    ]
    shape = (2, filters, 5, dice.between(1, 9))
    feeds = {"x": dice.bytes(*shape, dtype=dtype), "residual": noise(*shape)}
    model = build(nodes, feeds, ["y"], constants)
    (expected,) = run(model, feeds, **REFERENCE)
    for (output,) in tuned_answers(model, feeds):
        assert_within_a_step(output, expected)


@pytest.mark.parametrize("seed", range(16))
def test_arithmetic_on_bytes_agrees_with_the_graph_as_written(seed):
    dice = Dice(seed)
    shapes = dice.pick([(3, 9, 700)] * 2, [(9, 1), (3, 9, 70)], [(3, 1, 5), (4, 1)], [(5,), ()])
    feeds = {
        name: dice.bytes(*shape, dtype=dice.byte_type())
        for name, shape in zip("ab", shapes, strict=True)
    }
    constants = {
        "s": scales(),
        "t": scales(seed=1),
        "a_zero": dice.bytes(dtype=feeds["a"].dtype),
        "y_zero": dice.bytes(dtype=dice.byte_type()),
    }
    nodes = [
        op("DequantizeLinear", "a s a_zero", "af"),
        op("DequantizeLinear", "b t", "bf"),
        dice.pick(
            op("Identity", "af", "c"), *(op(name, "af bf", "c") for name in ("Add", "Sub", "Mul"))
        ),
        op(dice.pick("Identity", "Relu", "Sigmoid"), "c", "d"),
        op("QuantizeLinear", "d t y_zero", "y"),
    ]
    model = build(nodes, feeds, ["y"], constants)
    (expected,) = run(model, feeds, **REFERENCE)
    for (output,) in tuned_answers(model, feeds):
        assert_within_a_step(output, expected)


def nbits_product(a, operands, bias, **attributes):
    inputs = [a, *operands, None, bias]
    return build_op(
        "MatMulNBits", inputs, domain="com.microsoft", constant=(1, 2, 3, 5), **attributes
    )


@pytest.mark.parametrize("seed", range(72))
def test_low_bit_products(seed):
    dice = Dice(seed)
    rows, depth, columns = (
        dice.pick(1, 2, 10, 13, 107),
        dice.pick(5, 64, 200, 1100),
        dice.pick(1, 16, 27, 150),
    )
    zeros = dice.pick("none", "packed", "float")
    operands, weights, attributes = nbits_operands(
        depth,
        columns,
        dice.pick(2, 4, 4, 8),
        dice.pick(16, 32, 128, 1024),
        zeros,
        (np.float32, np.float16, bfloat16)[seed % 3],
    )
    level, bias = dice.pick(0, 4), dice.pick(None, noise(columns))
    a = noise(rows, depth)
    if level == 4:  # Bytes hold these exactly, since every group reaches the same extreme.
        a = np.maximum(integers(rows, depth, dtype=np.int8), -127) / f32(64)
        a[:, ::16] = 127 / 64
    expected = f32(a.astype(float) @ weights + (0 if bias is None else bias))
    for (output,) in tuned_answers(
        *nbits_product(a, operands, bias, accuracy_level=level, **attributes)
    ):
        assert_close(output, expected, atol=1e-4)


def test_rounding_activations_to_bytes_costs_under_a_percent_and_keeps_nan():
    operands, weights, attributes = nbits_operands(512, 64, 4, 32, "packed")
    a = noise(4, 512) * f32([[1], [1e-20], [0], [1]])
    a[3, 77] = np.nan
    for (output,) in tuned_answers(
        *nbits_product(a, operands, None, accuracy_level=4, **attributes)
    ):
        exact = a[:3].astype(float) @ weights
        errors = np.linalg.norm(output[:3] - exact, axis=1)
        assert (errors <= 0.01 * np.linalg.norm(exact, axis=1)).all()
        assert np.isnan(output[3]).all()
