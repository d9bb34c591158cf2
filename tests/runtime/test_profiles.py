"""Shape profiles, and the GPU kernels that they bring into a saved engine."""

import re

import numpy as np
import pytest
from onnx import TensorProto, helper
from support.front import command, report, save, session
from support.gpu import nvidia_folder
from support.graphs import assert_close, noise
from test_engine_files import options_with
from test_engine_format import cache_section

import sard

SCORES = """
g(float[batch,length,8] x, float[batch,length,8] y) => (float[batch,length,length] z) {
    t = Transpose<perm = [0, 2, 1]>(y)
    s = MatMul(x, t)
    z = Softmax(s)
}"""

# With made-up inputs it never ends.
ENDLESS = """
g(bool go, float[n] x) => (float[n] y) {
    y = Loop("", go, x) <body = b(int64 i, bool on, float[n] v) => (bool still, float[n] w) {
        w = Neg(v)
        still = Identity(on)
    }>
}"""

FOR_GPU = ["--device=cuda", "--arch=sm_90"]


def facts(path):
    return {fact["key"]: fact["value"] for fact in report("info", path)["engine"]}


def virtual_bytes():
    with open("/proc/self/statm") as file:
        return int(file.read().split()[0]) * 4096


@pytest.mark.parametrize("length", [1, 16, 40])
def test_shapes_inside_and_outside_a_profile_give_the_usual_bits(length, capfd):
    entries = {
        f"trt_profile_{point}_shapes": f"x:2x{size}x8,y:2x{size}x8"
        for point, size in [("min", 4), ("opt", 16), ("max", 32)]
    }
    feeds = {"x": noise(2, length, 8), "y": -noise(2, length, 8)}
    got = session(SCORES, options_with(entries)).run(None, feeds)
    assert_close(got, session(SCORES).run(None, feeds), rtol=0, atol=0)
    assert capfd.readouterr().err == ""


def test_memory_for_the_largest_shapes_is_reserved_and_kept(tmp_path):
    graph = SCORES.replace("z = Softmax(s)", "p = Exp(s)  z = MatMul(p, x)")
    model, engine = save(graph, tmp_path / "model.onnx"), tmp_path / "a.sard"
    command("compile", model, "-o", engine, "--shape=x=1x1x8:1x16x8:4x4096x8", "--threads=1")
    small = {"x": noise(1, 2, 8), "y": noise(1, 2, 8)}
    growth = []
    for path in (model, engine):
        loaded = sard.InferenceSession(path, options_with({"threads": 1}))
        before = virtual_bytes()
        for _ in range(200):
            loaded.run(None, small)
        growth.append(virtual_bytes() - before)
    assert growth[0] < 4 * 4096 * 4096 * 4 <= growth[1]


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"shapes_opt": "x:1x"}, "expected a form like ids:1x128"),
        ({"shapes_opt": "x=1x2x8"}, "expected a form like ids:1x128"),
        ({"shapes_opt": "x:1x2x9"}, r"in shapes_opt, input 'x' is \[1, 2, 9\], expected"),
        ({"shapes_max": "batch:2"}, r"in shapes_max, input 'x' has no size for its axis 1 \('len"),
        ({"shapes_min": "x:1x9x8", "shapes_max": "x:1x2x8"}, "'x' is larger in shapes_min than"),
        ({"shapes_opt": "x:1x2x8,x:1x2"}, r"input 'x' is \[1, 2\]"),
        ({"shapes_opt": f"x:{10**17}x{10**17}x8"}, "input 'x' is too large"),
    ],
)
def test_a_profile_that_does_not_fit_is_refused(entries, message):
    with pytest.raises(sard.InvalidArgument, match=message):
        session(SCORES, options_with(entries))


def test_an_unknown_name_and_shapes_that_cannot_run_are_warnings(capfd):
    entries = {"shapes_opt": "x:2x2x8,y:3x2x8,inner:0:1x4"}
    feeds = {"x": noise(1, 3, 8), "y": noise(1, 3, 8)}
    assert session(SCORES, options_with(entries)).run(None, feeds)[0].shape == (1, 3, 3)
    warnings = capfd.readouterr().err
    assert "names 'inner:0', which is no input" in warnings
    assert "could not be prepared for its input shapes" in warnings


def test_the_numbers_for_an_input_that_is_a_shape_are_its_elements(capfd):
    graph = "g(float[n] x, int64[2] to) => (float[a,b] y) { y = Reshape(x, to) }"
    session(graph, options_with({"shapes_opt": "x:6,to:2x3"}))
    assert capfd.readouterr().err == ""
    session(graph, options_with({"shapes_opt": "x:6,to:2x4"}))
    assert "could not be prepared" in capfd.readouterr().err


def test_the_command_records_ranges_and_runs_at_their_usual_point(tmp_path):
    model, engine = save(SCORES, tmp_path / "model.onnx"), tmp_path / "a.sard"
    shapes = ["--shape=batch=2", "--shape=length=1:5:9", "--shape=length=10:20:30"]
    command("compile", model, "-o", engine, *shapes)
    assert facts(engine)["shapes_max"] == "batch:2,length:9,length:30"
    command("run", model, *shapes[:2], "--out", tmp_path)
    assert np.load(tmp_path / "z.npy").shape == (2, 5, 5)
    assert "1x8:1x128:32x512" in command("compile", model, "--shape=x=1:2", status=2).stderr


@pytest.fixture
def without_cache(tmp_path, monkeypatch):
    if not nvidia_folder():
        pytest.skip("needs NVRTC, from NVIDIA's pip packages")
    monkeypatch.setenv("SARD_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_names_from_a_model_reach_neither_gpu_source_nor_the_files_of_a_cache(
    tmp_path, without_cache
):
    name = '../é "*/\n#error marked\n'
    nodes = [helper.make_node("Tanh", [name], [name * 2], name=name)]
    ports = [
        [helper.make_tensor_value_info(text, TensorProto.FLOAT, [name])]
        for text in (name, name * 2)
    ]
    model = helper.make_model(helper.make_graph(nodes, name, *ports))
    path, cache = save(model, tmp_path / "model.onnx"), f"engine_cache={without_cache}/engines"
    assert report("explain", path, *FOR_GPU, "--option", cache)["steps"][0]["device"] == "cuda:0"
    files = [file for file in without_cache.rglob("*") if file.is_file()]
    assert len(files) > 1
    assert all(re.fullmatch(r"(engine_)?[0-9a-f]+(\.\w+)?", file.name) for file in files), files


def test_an_engine_for_a_gpu_carries_its_kernels(tmp_path, without_cache):
    model, engine = save(ENDLESS, tmp_path / "model.onnx"), tmp_path / "a.sard"
    assert "no GPU kernels" in command("compile", model, "-o", engine, *FOR_GPU).stderr
    assert cache_section(engine) == []
    assert command("compile", model, "-o", engine, *FOR_GPU, "--shape=x=64").stderr == ""
    entries = cache_section(engine)
    assert entries
    assert all(contents.startswith(b"\x7fELF") for contents in entries)

    wrapped = tmp_path / "b.onnx"
    assert command("compile", engine, "-o", wrapped).stderr == ""
    assert facts(wrapped) == facts(engine)
    assert cache_section(tmp_path / "b_Sard.bin") == entries

    without_cache.rename(tmp_path / "moved")
    command("explain", wrapped, *FOR_GPU, "go=0", "--shape=x=64")
    assert not without_cache.exists()
    command("explain", wrapped, *FOR_GPU, "go=0", "--shape=x=64", "--option=recompile_engine=1")
    assert without_cache.exists()
