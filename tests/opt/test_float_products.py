"""The rules that turn quantised arithmetic into a GPU's floats. Planning for one needs no GPU."""

import numpy as np
import onnx
import pytest
from support.graphs import REFERENCE, build, f32, noise, op, open_session, run
from support.quantized import integers, scales

FEEDS = {"x": noise(6, 8), "image": noise(1, 6, 5, 5)}
CONSTANTS = {
    "s": f32(0.02),
    "t": f32(0.03),
    "z": np.array(0, np.uint8),
    "middle": np.array(128, np.uint8),
    "each": scales(8),
    "rows": scales(6, 1),
    "w": integers(8, 8, dtype=np.int8),
    "k": integers(4, 6, 3, 3, dtype=np.int8),
}


def rounding(source, quantizing, dequantizing):
    return [
        op("QuantizeLinear", f"{source} {quantizing}", "q"),
        op("DequantizeLinear", f"q {dequantizing}", "y"),
    ]


def dynamic(product, source, weights, scale, zero="zero"):
    return [
        op("DynamicQuantizeLinear", source, "bytes step zero"),
        op(product, f"bytes {weights} {zero}", "sums"),
        op("Cast", "sums", "floats", to=1),
        op("Mul", f"{scale} step", "both"),
        op("Mul", "floats both", "y"),
    ]


def optimised(nodes, precision, folder):
    """The operators that are left, and the error of their answer as a share of the largest."""
    model, path = build(nodes, FEEDS, ["y"], CONSTANTS), folder / "optimised.onnx"
    open_session(model, device="cuda", arch="sm_90", precision=precision, optimized_model_path=path)
    result = onnx.load(path)
    (found,), (expected,) = run(result, FEEDS), run(model, FEEDS, **REFERENCE)
    error = np.abs(found - expected).max() / np.abs(expected).max()
    return [node.op_type for node in result.graph.node], error


RELU = op("Relu", "x", "r")
ROUNDINGS = {
    "a pair": (rounding("x", "s middle", "s middle"), ["Unary"]),
    "a ReLU that it implies": ([RELU, *rounding("r", "s z", "s z")], ["Unary"]),
    "a ReLU that it does not": ([RELU, *rounding("r", "s middle", "s middle")], ["Pointwise"]),
    "two scales": (rounding("x", "s z", "t z"), ["QuantizeLinear", "DequantizeLinear"]),
    "two zero points": (rounding("x", "s z", "s middle"), ["QuantizeLinear", "DequantizeLinear"]),
    "a scale for each column": (
        rounding("x", "each", "each"),
        ["QuantizeLinear", "DequantizeLinear"],
    ),
}


@pytest.mark.parametrize("name", ROUNDINGS)
def test_rounding_to_bytes_becomes_one_function_with_the_same_answers(name, tmp_path):
    nodes, left = ROUNDINGS[name]
    assert optimised(nodes, "fp32", tmp_path) == (left, 0)


@pytest.mark.parametrize(
    ("nodes", "left"),
    [
        (dynamic("MatMulInteger", "x", "w", "each"), "MatMul"),
        (dynamic("ConvInteger", "image", "k", "s"), "Conv"),
    ],
)
def test_only_16_bit_products_skip_dynamic_rounding(nodes, left, tmp_path):
    operators, error = optimised(nodes, "fp16", tmp_path)
    assert operators == [left]
    assert error < 0.02
    operators, error = optimised(nodes, "fp32", tmp_path)
    assert f"{left}Integer" in operators
    assert error < 1e-6


@pytest.mark.parametrize(("scale", "zero"), [("rows", "zero"), ("each", "middle"), ("each", "_")])
def test_a_product_that_is_scaled_or_shifted_otherwise_stays(scale, zero, tmp_path):
    operators, error = optimised(dynamic("MatMulInteger", "x", "w", scale, zero), "fp16", tmp_path)
    assert "MatMulInteger" in operators
    assert error < 1e-6
