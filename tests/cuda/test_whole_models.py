"""Networks as exporters and quantisers write them."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from kernel_cases import dense_layers, residual_block
from support.gpu import assert_near, cosine, host_steps, needs_gpu, steps_of, traced
from support.graphs import build, noise, op, run

import sard
from zoo.agreement import check_outputs
from zoo.cache import StoredModel, cache_folder

pytestmark = needs_gpu


def test_whispers_encoder_runs_wholly_on_the_gpu(tmp_path):
    transformers = pytest.importorskip("transformers")
    from zoo.recipes.exporting import export

    encoder = transformers.WhisperModel(transformers.WhisperConfig()).encoder
    feeds, path = {"features": noise(2, 80, 3000)}, tmp_path / "model.onnx"
    ports = {"inputs": {"features": {0: "batch"}}, "outputs": {"states": {0: "batch"}}}
    export(path, "dynamo", encoder, feeds, call=lambda model, x: (model(x)[0],), **ports)
    expected = sard.InferenceSession(path).run(None, feeds)
    exact, quick = traced(path, tmp_path), traced(path, tmp_path, precision="fp16")
    assert_near(exact.run(None, feeds), expected, 1e-4)
    assert cosine(quick.run(None, feeds)[0], expected[0]) >= 0.999
    assert host_steps(steps_of(exact) + steps_of(quick)) == []


@pytest.mark.parametrize("name", ["faster-rcnn", "lstm", "silero-vad", "shufflenet-v2-x0-5"])
def test_eight_threads_with_changing_shapes_get_the_cpus_answers(name):
    stored = StoredModel(cache_folder() / name)
    if not stored.path.exists():
        pytest.skip(f"needs the model that `python -m zoo {name}` makes")
    gpu = sard.InferenceSession(stored.path, providers=[("CUDAExecutionProvider", {"use_tf32": 0})])
    cpu = sard.InferenceSession(stored.path, providers=["CPUExecutionProvider"])
    cases = [(case, feeds, cpu.run(None, feeds)) for case, feeds in stored.cases().items()]

    def work(first):
        for turn in range(first, first + 4 * len(cases)):
            case, feeds, expected = cases[turn % len(cases)]
            check_outputs(gpu.run(None, feeds), expected, case, 1e-4)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))
    assert gpu.get_counters()["graph_replays"] > 0


def quantized(made, folder, is_static):
    quantization = pytest.importorskip("onnxruntime.quantization")
    (model, feeds), path = made, folder / "quantized.onnx"
    model.opset_import[0].version = 21
    if is_static:
        batches = iter([feeds])
        reader = type("Reader", (), {"get_next": lambda _: next(batches, None)})()
        quantization.quantize_static(model, path, reader, per_channel=True)
    else:
        quantization.quantize_dynamic(model, path)
    return path, feeds


NETWORKS = {
    "dense": lambda: dense_layers((3, 50), 144, 256, "Relu"),
    "image": lambda: residual_block((2, 16, 20, 22), 32, kernel=(3, 3)),
}


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("is_static", [False, True])
@pytest.mark.parametrize("name", NETWORKS)
def test_quantized_networks_give_the_cpus_answers(name, is_static, precision, tmp_path):
    path, feeds = quantized(NETWORKS[name](), tmp_path, is_static)
    session = traced(path, tmp_path, precision=precision)
    expected = sard.InferenceSession(path).run(None, feeds)
    least = {"fp32": 0.99999, "fp16": 0.999}[precision]
    assert cosine(session.run(None, feeds)[0], expected[0]) >= least
    steps = steps_of(session)
    assert host_steps(steps) == []
    if precision == "fp16":
        assert [step["kernel"] for step in steps].count("tiled_product") == 3


@pytest.mark.parametrize("zero", [np.uint8(0), np.uint8(100), np.int8(-7)])
def test_rounding_to_bytes_and_back_gives_the_very_numbers(zero, tmp_path):
    scale = np.float32(0.0137)
    ties = (np.arange(-300, 300, dtype=np.float32) + 0.5) * scale
    feeds = {
        "x": np.concatenate([noise(100000), ties, np.float32([np.inf, -np.inf, np.nan, 1e38])])
    }
    nodes = [op("QuantizeLinear", "x s z", "q"), op("DequantizeLinear", "q s z", "y")]
    model = build(nodes, feeds, ["y"], {"s": np.array(scale), "z": np.array(zero)})
    session = traced(model, tmp_path)
    assert_near(session.run(None, feeds), run(model, feeds, optimization="none"), 0)
    assert len(steps_of(session)) == 1
