"""Precision, failures, options, the cache, and memory and streams shared with PyTorch."""

import numpy as np
import onnx
import pytest
from kernel_cases import CASES
from support.front import python
from support.gpu import assert_near, cosine, host_steps, needs_gpu, on_gpu, steps_of, traced
from support.graphs import assert_close, build, build_op, f32, i64, noise, op, run

import sard
from zoo.cache import StoredModel, cache_folder

pytestmark = needs_gpu

X, W = noise(16, 64), noise(64, 64)
PRODUCT = build([op("MatMul", "x w", "y")], {"x": X}, ["y"], {"w": W})


def agrees_in_fp16(nodes, feeds, constants):
    model = build(nodes, feeds, ["y"], constants)
    assert_near(on_gpu(model, precision="fp16").run(None, feeds), run(model, feeds), 4e-3)


def test_sums_may_pass_the_range_of_fp16():
    nodes = [op("MatMul", "x w", "h"), op("Mul", "h h", "s"), op("ReduceSum", "s", "y")]
    agrees_in_fp16(nodes, {"x": 100 * X}, {"w": W})


def test_weights_beyond_the_range_of_fp16_stay_in_fp32():
    agrees_in_fp16([op("MatMul", "x w", "y")], {"x": X}, {"w": 1e6 * W})


def test_a_mask_beyond_the_range_of_fp16_gives_no_nan_outside_attention_either():
    nodes = [op("MatMul", "x w", "h"), op("Mul", "hidden lowest", "mask"), op("Add", "h mask", "s")]
    hidden = f32(np.arange(64) >= np.arange(16)[:, None])
    constants = {"w": W / 8, "lowest": f32(np.finfo(np.float32).min)}
    agrees_in_fp16([*nodes, op("Softmax", "s", "y")], {"x": X, "hidden": hidden}, constants)


@pytest.mark.parametrize("options", [{"tf32": 1}, {"precision": "fp16"}, {"precision": "bf16"}])
def test_the_angles_of_a_rotary_embedding_keep_all_their_bits(options):
    nodes = [op("MatMul", "frequencies positions", "angles"), op("Transpose", "angles", "t")]
    feeds = {"positions": f32([np.arange(8192)])}
    constants = {"frequencies": f32(10000 ** -np.linspace(0, 1, 32))[:, None]}
    model = build([*nodes, op("Cos", "t", "y")], feeds, ["y"], constants)
    angles = constants["frequencies"] * feeds["positions"]
    assert_near(on_gpu(model, **options).run(None, feeds), [np.cos(angles.T)], 1e-5)


@pytest.mark.parametrize(
    ("precision", "least"), [("fp32", 0.999999), ("fp16", 0.999), ("bf16", 0.999)]
)
def test_the_real_weights_of_minilm_give_the_cpus_answers(precision, least, tmp_path):
    stored = StoredModel(cache_folder() / "minilm")
    if not stored.path.exists():
        pytest.skip("needs the model that `python -m zoo minilm` downloads")
    session, cpu = (
        traced(stored.path, tmp_path, precision=precision),
        sard.InferenceSession(stored.path),
    )
    for feeds in stored.cases().values():
        assert cosine(session.run(None, feeds)[0], cpu.run(None, feeds)[0]) >= least
    assert host_steps(steps_of(session)) == []


@pytest.mark.parametrize(
    ("operator", "bad", "message"),
    [("Gather", 3, "index 3 is out of range for an axis of size 3"), ("Div", 0, "divided by zero")],
)
def test_bad_data_is_an_error_even_in_a_replay_and_the_next_run_works(operator, bad, message):
    model, good = build_op(operator, [i64([7, 8, 9]), i64([1, 2, 1])])
    session = on_gpu(model)
    for _ in range(3):
        with pytest.raises(sard.InvalidArgument, match=rf"\({operator}\).*{message}"):
            session.run(None, good | {"in1": i64([1, bad, 1])})
        assert_near(session.run(None, good), run(model, good), 0)


@pytest.mark.parametrize(
    "made",
    [
        build_op("ReduceMean", [i64([2**62 + 1, 2**62 + 3, 2**62 + 6])]),
        build_op("Cast", [f32([-9, -8.5, 7.5, 8, np.nan])], to=onnx.TensorProto.INT4),
    ],
)
def test_integers_near_their_limits_are_the_cpus(made):
    model, feeds = made
    assert_close(on_gpu(model).run(None, feeds), run(model, feeds))


def summed_grid(**options):
    """Its workspace holds the square of the input's size."""
    nodes = [op("Transpose", "x", "t"), op("Sub", "x t", "d"), op("Softmax", "d", "s")]
    model = build([*nodes, op("ReduceSum", "s", "y")], {"x": X}, ["y"], shapes={"x": ["n", 1]})
    return on_gpu(model, **options)


@pytest.mark.parametrize(
    ("options", "size", "message"),
    [({}, 1 << 20, "GPU memory"), ({"gpu_mem_limit": 1 << 20}, 1000, "gpu_mem_limit is 1048576")],
)
def test_the_engine_works_after_running_out_of_memory(options, size, message):
    session = summed_grid(**options)
    with pytest.raises(Exception, match=message):
        session.run(None, {"x": noise(size, 1)})
    assert_near(session.run(None, {"x": noise(9, 1)}), [f32([[9]])], 1e-5)


def test_weights_beyond_the_memory_limit_are_refused():
    with pytest.raises(Exception, match="weights need more GPU memory than gpu_mem_limit"):
        on_gpu(PRODUCT, gpu_mem_limit=1000)


def test_a_gpu_that_does_not_exist_is_named():
    with pytest.raises(sard.EPFail, match="there is no GPU 31"):
        on_gpu(PRODUCT, device="cuda:31")


@pytest.mark.parametrize(
    ("provider", "options", "lowest", "highest"),
    [
        ("CUDAExecutionProvider", {"use_tf32": 0, "device_id": 0}, 0, 2e-6),
        ("CUDAExecutionProvider", {"cudnn_conv_algo_search": "DEFAULT"}, 2e-5, 2e-3),
        ("TensorrtExecutionProvider", {"trt_fp16_enable": True, "use_tf32": 0}, 2e-5, 1e-3),
        ("TensorrtExecutionProvider", {"trt_bf16_enable": True}, 1e-3, 1e-2),
    ],
)
def test_provider_options_choose_the_precision(provider, options, lowest, highest):
    x, w = noise(512, 256), noise(256, 512)
    model = build([op("MatMul", "x w", "y")], {"x": x}, ["y"], {"w": w})
    session = sard.InferenceSession(model.SerializeToString(), providers=[(provider, options)])
    exact = x.astype(np.float64) @ w
    assert session.get_providers()[0] == provider
    assert lowest <= abs(session.run(None, {"x": x})[0] - exact).max() / abs(exact).max() <= highest


def test_pytorchs_tensors_are_read_and_written_in_place_on_its_stream():
    torch = pytest.importorskip("torch")
    stream = torch.cuda.Stream()
    session = on_gpu(PRODUCT, user_compute_stream=stream.cuda_stream, precision="fp16")
    # One element in, so that neither is aligned.
    x, y = (torch.zeros(X.size + 1, device="cuda")[1:].view(X.shape) for _ in range(2))
    source = torch.from_numpy(X).cuda()
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", sard.OrtValue.from_dlpack(x))
    binding.bind_output("y", "cuda", 0, np.float32, y.shape, y.data_ptr())
    torch.cuda.synchronize()
    for factor in (1, 2, 3, 4):
        with torch.cuda.stream(stream):
            torch.cuda._sleep(20_000_000)
            torch.mul(source, factor, out=x)
        session.run_with_iobinding(binding)
        assert_near([y.cpu().numpy()], [factor * X @ W], 2e-3)


def test_strided_tensors_on_the_gpu_are_taken_as_they_are():
    torch = pytest.importorskip("torch")
    transposed = torch.from_numpy(X.T.copy()).cuda().T
    assert_near(on_gpu(PRODUCT).run(None, {"x": transposed}), [X @ W], 1e-5)


COUNT_COMPILED = """
import sys, numpy, sard
options = {"gpu_cache": sys.argv[2], "precision": "fp16"}
session = sard.InferenceSession(sys.argv[1], providers=[("CUDAExecutionProvider", options)])
total = session.run(None, {"x": numpy.ones((100, 520), "f")})[0].sum()
print(session.get_counters()["kernels_compiled"], total)
"""


def test_another_process_compiles_only_what_the_cache_has_lost(tmp_path):
    model, cache = tmp_path / "model.onnx", tmp_path / "cache"
    model.write_bytes(CASES["tiles bf16"].model.SerializeToString())

    def compile_and_run():
        count, total = python("-c", COUNT_COMPILED, model, cache).stdout.split()
        return int(count), total

    count, total = compile_and_run()
    assert count == len(list(cache.iterdir())) > 1
    assert compile_and_run() == (0, total)
    damaged = next(cache.iterdir())
    damaged.write_bytes(b"?" + damaged.read_bytes()[1:])
    assert compile_and_run() == (1, total)


@pytest.mark.parametrize("count", [1, 1 << 18, (1 << 18) + 1, 9_000_001])
def test_host_arrays_of_any_size_pass_through_the_staging(count):
    model, feeds = build_op("Sub", [noise(count), noise(count, seed=1)])
    session = on_gpu(model)
    for _ in range(3):
        assert_near(session.run(None, feeds), [feeds["in0"] - feeds["in1"]], 0)
