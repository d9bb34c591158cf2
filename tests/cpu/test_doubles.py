"""The tuned kernels for doubles, against numpy."""

import numpy as np
import onnx
import pytest
from support.graphs import build, build_op, op
from support.tuned import tuned_answers


def doubles(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape)


@pytest.mark.parametrize("transposed", [0, 1])
@pytest.mark.parametrize(
    ("rows", "depth", "columns"), [(1, 9, 1), (7, 33, 21), (130, 70, 48), (9, 600, 5)]
)
def test_a_product_keeps_the_digits_of_doubles(rows, depth, columns, transposed):
    a, b, bias = doubles(rows, depth), doubles(depth, columns), doubles(columns)
    inputs = [a, b.T.copy() if transposed else b, bias]
    for (y,) in tuned_answers(*build_op("Gemm", inputs, alpha=0.5, transB=transposed)):
        np.testing.assert_allclose(y, 0.5 * a @ b + bias, rtol=0, atol=1e-13)


@pytest.mark.parametrize(
    ("left", "right"),
    [((3, 1, 70), (2,)), ((), ()), ((90, 1), ()), ((2, 3, 25), ()), ((0, 4), ())],
)
def test_batches_of_products_broadcast(left, right):
    a, b = doubles(*left, 11), doubles(*right, 11, 13)
    for (y,) in tuned_answers(*build_op("MatMul", [a, b])):
        np.testing.assert_allclose(y, a @ b, rtol=0, atol=1e-13)


def test_arithmetic_between_casts_is_done_in_doubles():
    x, mean, scale = doubles(301, 7).astype(np.float32), doubles(7), doubles(301, 1)
    nodes = [
        op("Cast", "x", "wide", to=onnx.TensorProto.DOUBLE),
        op("Sub", "wide mean", "centred"),
        op("Div", "centred scale", "scaled"),
        op("Relu", "scaled", "positive"),
        op("Sqrt", "positive", "y"),
        op("Cast", "y", "z", to=onnx.TensorProto.FLOAT),
    ]
    feeds = {"x": x, "mean": mean, "scale": scale}
    expected = np.sqrt(np.maximum((x - mean) / scale, 0))
    for y, z in tuned_answers(build(nodes, feeds, ["y", "z"]), feeds):
        np.testing.assert_array_equal(y, expected)
        np.testing.assert_array_equal(z, expected.astype(np.float32))
