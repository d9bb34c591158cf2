"""Quantised weights and forests survive being saved in an engine."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from support.classical import ml_op, random_forest, random_rows
from support.graphs import assert_close, build, build_op, f32, noise, op, run
from support.quantized import integers, nbits_operands, scales
from test_engine_files import compile_to, options_with

import sard


def convolution():
    constants = {"s": scales(), "w": integers(20, 3, 3, 3, dtype=np.int8), "t": f32(0.2)}
    nodes = [
        op("DequantizeLinear", "x s", "xf"),
        op("DequantizeLinear", "w s", "wf"),
        op("Conv", "xf wf", "c", group=2),
        op("QuantizeLinear", "c t", "q"),
        op("DequantizeLinear", "q t", "qf"),
        op("Tanh", "qf", "a"),
        op("QuantizeLinear", "a s", "y"),
    ]
    feeds = {"x": integers(1, 6, 5, 5)}
    return build(nodes, feeds, ["y"], constants), feeds


def low_bits():
    operands, _, attributes = nbits_operands(70, 19, 4, 32, "packed")
    inputs = [noise(2, 70), *operands]
    return build_op("MatMulNBits", inputs, domain="com.microsoft", constant=(1, 2, 3), **attributes)


def halves():
    feeds = {"x": noise(2, 65)}
    nodes = [op("Cast", "w", "wide", to=onnx.TensorProto.FLOAT), op("MatMul", "x wide", "y")]
    return build(nodes, feeds, ["y"], {"w": noise(65, 127).astype(np.float16)}), feeds


def forest():
    rng = np.random.default_rng(0)
    lists = random_forest(rng, trees=6, splits=5, features=3, targets=3, prefix="class")
    x = random_rows(rng, 40, 3)
    return ml_op("TreeEnsembleClassifier", x, 2, classlabels_strings=["a", "b", "c"], **lists)


@pytest.mark.parametrize("make", [convolution, low_bits, forest])
@pytest.mark.parametrize("settings", [{}, {"instruction_set": "portable"}])
def test_a_saved_engine_answers_like_its_model(tmp_path, make, settings):
    model, feeds = make()
    engine = compile_to(tmp_path / "model.sard", model.SerializeToString())
    outputs = sard.InferenceSession(engine, options_with(settings)).run(None, feeds)
    assert_close(outputs, run(model, feeds, **settings), rtol=0, atol=0)


@pytest.mark.parametrize("make", [convolution, low_bits, halves])
def test_narrow_weights_of_the_first_format_still_run(make):
    # Made by `sard compile`. If this fails, users' engines have stopped working.
    model, feeds = make()
    sample = Path(__file__).with_name(f"format_1_{make.__name__}.sard")
    assert_close(run(sample, feeds), run(model, feeds), rtol=0, atol=0)


@pytest.mark.parametrize("make", [convolution, low_bits])
def test_packed_quantised_weights_are_refused_by_other_kernels(tmp_path, make):
    engine = compile_to(tmp_path / "model.sard", make()[0].SerializeToString())
    with pytest.raises(sard.NotImplemented, match="use the original model"):
        sard.InferenceSession(engine, options_with({"kernels": "reference"}))
