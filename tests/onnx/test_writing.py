"""A graph that is written, as a model or as an engine, reads back as it was."""

import onnx
import pytest
from support.graphs import (
    assert_close,
    build,
    f32,
    i64,
    noise,
    op,
    open_session,
    run_onnxruntime,
    subgraph,
)

import sard
from fuzz.seeds import distinct_models

MODELS = distinct_models()
RANDOM = ("bernoulli", "random", "training_dropout")


@pytest.mark.parametrize("name", MODELS)
def test_every_operator_reads_back_with_the_same_answer(name, tmp_path):
    model, feeds = MODELS[name]
    written = {"optimized_model_path": "model.onnx", "ep.context_file_path": "engine.sard"}
    paths = {key: tmp_path / file for key, file in written.items()}
    expected = open_session(model, **paths, **{"ep.context_enable": 1}).run(None, feeds)
    unchanged = sard.SessionOptions()
    unchanged.graph_optimization_level = sard.GraphOptimizationLevel.ORT_DISABLE_ALL
    for path in paths.values():
        outputs = sard.InferenceSession(path, unchanged).run(None, feeds)
        if not any(word in name for word in RANDOM):
            assert_close(outputs, expected, rtol=0, atol=0, where=path.name)


def test_padding_is_not_fused_beyond_what_a_convolution_may_have(tmp_path):
    most = 2**31 - 1
    nodes = [op("Pad", "x pads", "p"), op("Conv", "p w", "y", pads=[most, 0], strides=[most])]
    feeds, constants = (
        {"x": f32([[[5, 6]]])},
        {"pads": i64([0, 0, 1, 0, 0, 0]), "w": f32([[[1, 2]]])},
    )
    open_session(build(nodes, feeds, ["y"], constants), optimized_model_path=tmp_path / "a.onnx")
    again = open_session(tmp_path / "a.onnx", kernels="reference")
    assert_close(again.run(None, feeds), [f32([[[0, 10]]])])


def awkward_model():
    """Outputs that are inputs, constants or each other, and scopes that repeat names."""
    inner = subgraph([op("Mul", "s w", "t"), op("Add", "t sum", "u")], "i go s", "go u s x")
    nodes = [
        op("Add", "x offset", "sum"),
        op("Identity", "sum", "twin"),
        op("Neg", "w", "folded"),
        op("Loop", "n _ x", "last before copies", body=inner),
        op("Relu", "last", "t"),
    ]
    feeds = {"x": noise(300), "n": i64(2), "offset": f32(5)}
    outputs = ["x", "sum", "twin", "folded", "t", "before", "copies"]
    model = build(nodes, feeds, outputs, {"w": noise(300, seed=1), "offset": f32(5)}, opset=17)
    model.model_version = 0
    onnx.helper.set_model_props(model, {"labels": "cat,dog"})
    return model, {"x": feeds["x"], "n": feeds["n"]}


def test_a_model_that_is_only_cleaned_up_is_valid_for_other_runtimes(tmp_path):
    model, feeds = awkward_model()
    session = open_session(model, optimization="basic", optimized_model_path=tmp_path / "a.onnx")
    written = onnx.load(tmp_path / "a.onnx")
    onnx.checker.check_model(written, full_check=True)
    assert_close(run_onnxruntime(written, feeds), session.run(None, feeds))


@pytest.mark.parametrize("name", ["engine.sard", "engine.onnx"])
def test_an_engine_keeps_the_models_ports_defaults_and_metadata(tmp_path, name):
    model, feeds = awkward_model()
    original = open_session(model)
    sard.ModelCompiler(sard.SessionOptions(), model.SerializeToString()).compile_to_file(
        tmp_path / name
    )
    saved = sard.InferenceSession(tmp_path / name)
    for ports in ("get_inputs", "get_outputs", "get_overridable_initializers"):
        got, want = (
            [(p.name, p.type, p.shape) for p in getattr(s, ports)()] for s in (saved, original)
        )
        assert got == want
    assert saved.get_modelmeta().custom_metadata_map == {"labels": "cat,dog"}
    assert saved.get_modelmeta().version == 0
    for given in (feeds, feeds | {"offset": f32(-1)}):
        assert_close(saved.run(None, given), original.run(None, given), rtol=0, atol=0)
