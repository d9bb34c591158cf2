"""Engine files that hold kernels and tuning choices, each loaded by a process that has neither."""

import json

import numpy as np
import onnx
import pytest
from kernel_cases import dense_layers
from support.front import python, report
from support.gpu import assert_near, needs_gpu, on_gpu
from support.graphs import noise, run

import sard

pytestmark = needs_gpu

MODEL, FEEDS = dense_layers((2048,), 512, 1024, "Gelu")  # Large enough to be tuned.
MODEL.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "rows"

LOAD = """
import json, sys, numpy, sard
folder, options = sys.argv[1], json.loads(sys.argv[2])
sard.set_default_logger_severity(0)
options |= {"precision": "fp16", "gpu_cache": f"{folder}/empty"}
providers = [("CUDAExecutionProvider", options)]
session = sard.InferenceSession(f"{folder}/engine.sard", providers=providers)
numpy.save(f"{folder}/y.npy", session.run(None, {"x": numpy.load(f"{folder}/x.npy")})[0])
print(session.get_counters()["kernels_compiled"])
"""


def load(folder, **options):
    """The answer, how many kernels it took compiling, and the log."""
    np.save(folder / "x.npy", FEEDS["x"])
    done = python("-c", LOAD, folder, json.dumps(options))
    return np.load(folder / "y.npy"), int(done.stdout), done.stderr


def compile_engine(folder, *flags):
    onnx.save(MODEL, folder / "model.onnx")
    flags = ["--device", "cuda", "--precision", "fp16", "--shape", "x=2048x512", *flags]
    report("compile", folder / "model.onnx", "-o", folder / "engine.sard", *flags)
    (folder / "model.onnx").unlink()


def save(folder, **options):
    settings = sard.SessionOptions()
    settings.add_session_config_entry("ep.context_enable", "1")
    settings.add_session_config_entry("ep.context_file_path", str(folder / "engine.sard"))
    options |= {"precision": "fp16", "shapes_opt": "x:2048x512"}
    return sard.InferenceSession(
        MODEL.SerializeToString(), settings, [("CUDAExecutionProvider", options)]
    )


def test_a_saved_engine_gives_the_same_bits_without_compiling_or_timing(tmp_path):
    (expected,) = save(tmp_path).run(None, FEEDS)
    answer, compiled, log = load(tmp_path, strict_engine=1)
    np.testing.assert_array_equal(answer, expected)
    assert compiled == 0
    assert "nanoseconds" not in log


def test_kernels_and_choices_can_be_made_afresh(tmp_path):
    expected = save(tmp_path).run(None, FEEDS)
    answer, compiled, log = load(tmp_path, recompile_engine=1)
    assert_near([answer], expected, 4e-3)
    assert compiled > 0
    assert "nanoseconds" in log


def test_an_engine_that_was_compiled_without_a_gpu_brings_its_kernels(tmp_path):
    compile_engine(tmp_path, "--arch", "sm_90")
    answer, compiled, _ = load(tmp_path, strict_engine=1)
    assert_near([answer], run(MODEL, FEEDS), 4e-3)
    assert compiled == 0


def test_an_engine_for_another_gpu_is_rebuilt_with_a_warning_or_refused(tmp_path):
    compile_engine(tmp_path, "--arch", "sm_80")
    answer, compiled, log = load(tmp_path)
    assert_near([answer], run(MODEL, FEEDS), 4e-3)
    assert compiled > 0
    assert "saved for the hardware sm_80, and this is sm_90" in log
    strict = [("CUDAExecutionProvider", {"precision": "fp16", "strict_engine": 1})]
    with pytest.raises(Exception, match="saved for the hardware sm_80"):
        sard.InferenceSession(tmp_path / "engine.sard", providers=strict)


def test_an_engine_for_the_cpu_runs_on_the_gpu_with_a_warning(tmp_path):
    onnx.save(MODEL, tmp_path / "model.onnx")
    report("compile", tmp_path / "model.onnx", "-o", tmp_path / "engine.sard")
    answer, _, log = load(tmp_path)
    assert_near([answer], run(MODEL, FEEDS), 4e-3)
    assert "saved for the device cpu, and this is cuda" in log


def test_an_engine_records_the_libraries_that_it_relies_on(tmp_path):
    save(tmp_path)
    described = json.dumps(report("info", tmp_path / "engine.sard"))
    assert "cuBLASLt 1" in described
    assert "cuDNN" not in described


def test_shapes_outside_the_profile_still_run():
    profile = {"shapes_min": "x:8x512", "shapes_opt": "x:64x512", "shapes_max": "x:128x512"}
    session = on_gpu(MODEL, precision="fp16", **profile)
    for rows in (64, 1, 128, 3000):
        feeds = {"x": noise(rows, 512)}
        assert_near(session.run(None, feeds), run(MODEL, feeds), 4e-3)
        if rows == 64:  # Loading has rehearsed it, so this was its second run.
            assert session.get_counters()["graph_captures"] == 1
