"""The CUDA and TensorRT providers, and GPU memory, through libonnxruntime."""

import ctypes
from ctypes import byref, c_char_p, c_void_p

import numpy as np
import pytest
from support.gpu import assert_near, needs_gpu
from support.graphs import build, noise, op
from support.ort_api import Api, texts, words

pytestmark = needs_gpu

FLOAT, WARNING = 1, 2
X, W = noise(5, 64), noise(64, 32) / 8
EXPECTED = np.maximum(X @ W, 0)


@pytest.fixture(scope="module")
def api():
    return Api()


@pytest.fixture(scope="module")
def environment(api):
    return api.get("CreateEnv", WARNING, b"tests")


@pytest.fixture
def model(tmp_path):
    nodes = [op("MatMul", "x w", "p"), op("Relu", "p", "y")]
    proto = build(nodes, {"x": X}, ["y"], {"w": W}, shapes={"x": ["rows", 64]})
    (path := tmp_path / "model.onnx").write_bytes(proto.SerializeToString())
    return path


def open_on(api, environment, path, provider, **settings):
    options, chosen = api.get("CreateSessionOptions"), api.get(f"Create{provider}ProviderOptions")
    pairs = texts(*settings), texts(*settings.values()), len(settings)
    api.call(f"Update{provider}ProviderOptions", chosen, *pairs)
    api.call(f"SessionOptionsAppendExecutionProvider_{provider}_V2", options, chosen)
    session = api.get("CreateSession", environment, bytes(path), options)
    api.call("SessionGetMemoryInfoForOutputs", session, places := words(0), 1)
    assert ctypes.string_at(api.get("MemoryInfoGetName", places[0])) == b"Cuda"
    return session


def over(api, array):
    host = api.get("CreateCpuMemoryInfo", 0, 0)
    place = array.ctypes.data, array.nbytes, words(*array.shape), array.ndim
    return api.get("CreateTensorWithDataAsOrtValue", host, *place, FLOAT)


def answer(api, session):
    y = np.zeros_like(EXPECTED)
    inputs, outputs = words(over(api, X)), words(over(api, y))
    api.call("Run", session, None, texts("x"), inputs, 1, texts("y"), 1, outputs)
    api.raw("ReleaseSession", session)
    return y


def test_both_providers_are_listed(api):
    api.call("GetAvailableProviders", byref(names := c_void_p()), byref(count := ctypes.c_int()))
    listed = ctypes.cast(names, ctypes.POINTER(c_char_p))[: count.value]
    assert listed == [f"{name}ExecutionProvider".encode() for name in ("Tensorrt", "CUDA", "CPU")]


def test_the_cuda_provider_runs_on_the_gpu(api, environment, model):
    session = open_on(api, environment, model, "CUDA", device_id=0, use_tf32=0)
    assert_near([answer(api, session)], [EXPECTED], 1e-5)


def test_the_tensorrt_provider_saves_an_engine_for_its_profile(api, environment, model):
    settings = {
        "trt_fp16_enable": 1,
        "trt_dump_ep_context_model": 1,
        "trt_ep_context_file_path": (saved := model.with_name("saved.onnx")),
        "trt_profile_min_shapes": "x:1x64",
        "trt_profile_opt_shapes": "x:5x64",
        "trt_profile_max_shapes": "x:200x64",
    }
    first = answer(api, open_on(api, environment, model, "TensorRT", **settings))
    assert_near([first], [EXPECTED], 5e-3)
    assert b"\x7fELF" in model.with_name("saved_Sard.bin").read_bytes()
    model.unlink()
    again = answer(api, open_on(api, environment, saved, "TensorRT", **settings))
    np.testing.assert_array_equal(again, first)


def test_bound_values_stay_on_the_gpu(api, environment, model):
    session = open_on(api, environment, model, "CUDA", use_tf32=0)
    memory = api.get("CreateMemoryInfo", b"Cuda", 0, 0, 0)
    allocator = api.get("CreateAllocator", session, memory)
    address = api.get("AllocatorAlloc", allocator, X.nbytes)
    place = address, X.nbytes, words(*X.shape), X.ndim
    x = api.get("CreateTensorWithDataAsOrtValue", memory, *place, FLOAT)
    api.call("CopyTensors", environment, words(over(api, X)), words(x), None, 1)

    binding = api.get("CreateIoBinding", session)
    api.call("BindInput", binding, b"x", x)
    api.call("BindOutputToDevice", binding, b"y", memory)
    api.call("RunWithBinding", session, None, binding)
    host, values = api.get("GetAllocatorWithDefaultOptions"), ctypes.POINTER(c_void_p)()
    assert api.get("GetBoundOutputValues", binding, host, byref(values)) == 1
    lies_in = api.get("MemoryInfoGetName", api.get("GetTensorMemoryInfo", values[0]))
    assert ctypes.string_at(lies_in) == b"Cuda"
    y = np.zeros_like(EXPECTED)
    api.call("CopyTensors", environment, values, words(over(api, y)), None, 1)
    assert_near([y], [EXPECTED], 1e-5)
    api.call("AllocatorFree", allocator, address)
