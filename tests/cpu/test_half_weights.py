"""Products whose weights are kept in 16 bits."""

import numpy as np
import onnx
import pytest
from ml_dtypes import bfloat16
from support.front import command, report
from support.graphs import REFERENCE, assert_refused, build, noise, op, run
from support.tuned import tuned_answers

# Rows, depth and columns: each way of multiplying, odd depths, several pieces and ragged panels.
SIZES = [(1, 300, 260), (2, 1031, 70), (3, 64, 1100), (4, 513, 129), (50, 1200, 64), (301, 77, 900)]


def assert_product(outputs, expected, tolerance=5e-6):
    np.testing.assert_allclose(outputs[0], expected, rtol=0, atol=tolerance * abs(expected).max())


def kernels_of(model, folder, *flags):
    onnx.save(model, folder / "model.onnx")
    return [step["kernel"] for step in report("explain", folder / "model.onnx", *flags)["steps"]]


def dense_layer(rows, weights, transposed=False):
    feeds = {"x": noise(rows, weights.shape[0])}
    constants = {"w": weights.T.copy() if transposed else weights, "b": noise(weights.shape[1])}
    nodes = [
        op("Cast", "w", "wide", to=onnx.TensorProto.FLOAT),
        op("Gemm", "x wide b", "y", transB=int(transposed)),
    ]
    expected = feeds["x"].astype(float) @ weights.astype(float) + constants["b"]
    return build(nodes, feeds, ["y"], constants), feeds, expected


@pytest.mark.parametrize("stored", ["narrow", "float"])
@pytest.mark.parametrize("dtype", [np.float16, bfloat16])
@pytest.mark.parametrize(("rows", "depth", "columns"), SIZES)
def test_weights_that_fit_16_bits_lose_nothing(rows, depth, columns, dtype, stored, tmp_path):
    weights = noise(depth, columns).astype(dtype)
    weights[0, :3] = [6e-8, -1e-6, 300]
    weights = weights.astype(np.float32) if stored == "float" else weights
    model, feeds, expected = dense_layer(rows, weights, transposed=rows % 2 == 0)
    assert kernels_of(model, tmp_path) == ["gemm, 16-bit weights"]
    for outputs in tuned_answers(model, feeds):
        assert_product(outputs, expected)


@pytest.mark.parametrize("dtype", [np.float16, bfloat16])
def test_one_weight_that_does_not_fit_keeps_them_all_in_float(dtype, tmp_path):
    weights = noise(300, 301).astype(dtype).astype(np.float32)
    weights[-1, -1] = 1 + 2**-20
    assert kernels_of(dense_layer(1, weights)[0], tmp_path) == ["gemm"]


@pytest.mark.parametrize("rows", [1, 9])
@pytest.mark.parametrize("dtype", [np.float16, bfloat16])
def test_infinite_weights_and_nan_stay_in_their_columns(rows, dtype):
    weights = noise(301, 300).astype(dtype)
    weights[-1, :3] = [np.inf, -np.inf, np.nan]
    with np.errstate(invalid="ignore"):
        model, feeds, expected = dense_layer(rows, weights)
    for outputs in tuned_answers(model, feeds):
        np.testing.assert_allclose(outputs[0], expected, atol=1e-4)


@pytest.mark.parametrize("widths", [(96, 160, 50), (100, 160, 50)])
def test_joined_products_keep_their_own_weights(widths):
    feeds = {"x": noise(2, 300)}
    weights = {f"w{n}": noise(300, n).astype(bfloat16).astype(np.float32) for n in widths}
    nodes = [op("MatMul", f"x {name}", f"y{name}") for name in weights]
    outputs = run(build(nodes, feeds, [f"y{name}" for name in weights], weights), feeds)
    for output, matrix in zip(outputs, weights.values(), strict=True):
        assert_product([output], feeds["x"].astype(float) @ matrix)


@pytest.mark.parametrize("dtype", [np.float16, bfloat16])
def test_a_saved_engine_keeps_them_at_their_size_and_can_unpack_them(dtype, tmp_path):
    weights = noise(333, 500).astype(dtype)
    model, feeds, expected = dense_layer(5, weights)
    onnx.save(model, tmp_path / "model.onnx")
    command("compile", tmp_path / "model.onnx", "-o", tmp_path / "model.sard")
    assert (tmp_path / "model.sard").stat().st_size < 1.1 * weights.nbytes
    for options in ({}, REFERENCE):
        assert_product(run(tmp_path / "model.sard", feeds, **options), expected)


@pytest.mark.parametrize("dtype", [np.float16, bfloat16, np.float32])
def test_an_embedding_table_is_as_narrow_as_its_numbers_allow(dtype, tmp_path):
    table = noise(3001, 77).astype(dtype).astype(np.float32)
    feeds = {"ids": np.array([[0, 3000, -1], [-3001, 17, 17]])}
    model = build([op("Gather", "table ids", "y")], feeds, ["y"], {"table": table})
    onnx.save(model, tmp_path / "model.onnx")
    command("compile", tmp_path / "model.onnx", "-o", tmp_path / "model.sard")
    assert (tmp_path / "model.sard").stat().st_size < 1.1 * table.astype(dtype).nbytes
    saved = [run(tmp_path / "model.sard", feeds, **options) for options in ({}, REFERENCE)]
    for (rows,) in [*tuned_answers(model, feeds), *saved]:
        np.testing.assert_array_equal(rows, table[feeds["ids"]])
    assert_refused(model, {"ids": feeds["ids"] + 1}, "3001")


# ---- With the precision bf16 ----


def rounded(array):
    return array.astype(bfloat16).astype(np.float32)


@pytest.mark.parametrize(("rows", "depth", "columns"), SIZES)
def test_the_precision_bf16_rounds_the_weights_of_a_product(rows, depth, columns):
    # Whether the other factor is rounded depends on the processor, so it is exact already.
    feeds, weights = {"x": rounded(noise(rows, depth))}, noise(depth, columns)
    model = build([op("MatMul", "x w", "y")], feeds, ["y"], {"w": weights})
    expected = feeds["x"].astype(float) @ rounded(weights)
    assert_product(run(model, feeds, precision="bf16"), expected)


@pytest.mark.parametrize(("kernel", "channels"), [(1, 32), (1, 1100), (2, 34), (5, 64), (1, 33)])
def test_a_convolution_at_the_precision_bf16_runs_and_is_saved(kernel, channels, tmp_path):
    feeds = {"x": noise(2, channels, 9, 8)}
    constants = {"w": noise(40, channels, kernel, kernel), "b": noise(40)}
    model = build([op("Conv", "x w b", "y", pads=[kernel // 2] * 4)], feeds, ["y"], constants)
    (expected,) = run(model, feeds, **REFERENCE)
    assert_product(run(model, feeds, precision="bf16"), expected, 2**-7)
    onnx.save(model, tmp_path / "model.onnx")
    command("compile", tmp_path / "model.onnx", "--precision=bf16", "-o", tmp_path / "model.sard")
    for options in ({"instruction_set": "portable", "precision": "bf16"}, REFERENCE):
        assert_product(run(tmp_path / "model.sard", feeds, **options), expected, 2**-7)
