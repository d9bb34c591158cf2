"""Saved engines, their ONNX wrappers, and the cache."""

import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from support.front import command, report
from support.graphs import (
    REFERENCE,
    assert_close,
    build,
    build_op,
    f32,
    i64,
    noise,
    op,
    run,
    subgraph,
)

import sard

SAMPLE = Path(__file__).with_name("format_1.sard")
FEEDS = {"x": noise(1, 3, 6, 6), "n": i64(2)}


def weights():
    sizes = {"k": (18, 1, 3, 2), "d": (18, 1, 2, 2), "w": (20, 18), "v": (20, 20)}
    return {name: noise(*size) / 3 for name, size in sizes.items()}


def network():
    """Has a weight in each packed layout, fused nodes, and a weight inside a loop."""
    body = subgraph([op("MatMul", "s v", "t"), op("Tanh", "t", "next")], "i go s", "go next")
    nodes = [
        op("Conv", "x k", "g", group=3),
        op("Conv", "g d", "c", group=18),
        op("ReduceMean", "c", "m", axes=[2, 3], keepdims=0),
        op("Gemm", "m w", "p", transB=1),
        op("Relu", "p", "r"),
        op("Loop", "n _ r", "y", body=body),
    ]
    shapes = {"x": ["batch", 3, "height", "width"]}
    return build(nodes, FEEDS, ["y"], weights(), opset=17, shapes=shapes)


def options_with(entries):
    options = sard.SessionOptions()
    for key, value in entries.items():
        options.add_session_config_entry(key, str(value))
    return options


def answer(source, **entries):
    return sard.InferenceSession(source, options_with(entries)).run(None, FEEDS)


def assert_same(got, want):
    assert_close(got, want, rtol=0, atol=0)


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def set_attribute(path, name, text):
    wrapper = onnx.load(path)
    next(a for a in wrapper.graph.node[0].attribute if a.name == name).s = str(text).encode()
    onnx.save(wrapper, path)


@pytest.fixture
def model(tmp_path):
    (tmp_path / "source").mkdir()
    onnx.save(
        network(),
        path := tmp_path / "source/model.onnx",
        save_as_external_data=True,
        location="weights",
    )
    return path


@pytest.fixture
def expected(model):
    return answer(model)


def compile_to(path, model, embeds=False):
    sard.ModelCompiler(sard.SessionOptions(), model, embeds).compile_to_file(path)
    return path


# ---- Saving and loading ----


@pytest.mark.parametrize(
    ("name", "embeds", "files"),
    [
        ("a.onnx", False, ["a.onnx", "a_Sard.bin"]),
        ("a.onnx", True, ["a.onnx"]),
        ("a.sard", False, ["a.sard"]),
    ],
)
def test_an_engine_gives_the_same_bits_when_moved_and_alone(
    tmp_path, model, expected, name, embeds, files, capfd
):
    compile_to(tmp_path / "first" / name, model, embeds)
    shutil.rmtree(model.parent)
    folder = (tmp_path / "first").rename(tmp_path / "second")
    assert names_in(folder) == files
    session = sard.InferenceSession(folder / name)
    assert_same(session.run(None, FEEDS), expected)
    assert str(folder / files[-1]) in Path("/proc/self/maps").read_text()
    assert capfd.readouterr().err == ""
    if name.endswith(".onnx"):
        onnx.checker.check_model(folder / name)


def test_an_engine_runs_other_shapes_and_on_reference_kernels(tmp_path, model):
    engine = compile_to(tmp_path / "a.sard", model)
    feeds = {"x": noise(5, 3, 9, 4), "n": i64(3)}
    want = sard.InferenceSession(model).run(None, feeds)
    assert_same(sard.InferenceSession(engine).run(None, feeds), want)
    plain = sard.InferenceSession(engine, options_with({"kernels": "reference"}))
    assert_close(plain.run(None, feeds), want, atol=1e-4)


def test_a_large_transposed_weight_is_unpacked_and_a_tied_one_stored_once(tmp_path):
    x, w = noise(2, 700), noise(601, 700)
    nodes = [op("Gemm", f"{name} w", f"{name}_w", transB=1) for name in "ab"]
    feeds = {"a": x, "b": -x}
    content = build(nodes, feeds, ["a_w", "b_w"], {"w": w}).SerializeToString()
    engine = compile_to(tmp_path / "a.sard", content)
    assert b"panels of the transpose" in engine.read_bytes()
    assert engine.stat().st_size < 1.1 * w.nbytes
    plain = sard.InferenceSession(engine, options_with({"kernels": "reference"}))
    assert_close(plain.run(None, feeds), [x @ w.T, -x @ w.T], atol=1e-3)


@pytest.mark.parametrize(
    ("name", "shapes", "attributes", "layout"),
    [
        ("ConvTranspose", [(1, 4, 3, 3), (4, 7, 2, 3)], {"group": 2}, b"tap panels"),
        ("Conv", [(1, 18, 5, 5), (24, 3, 2, 3)], {"group": 6}, b"joined by 3"),
        (
            "GRU",
            [(3, 1, 4), (2, 15, 4), (2, 15, 5)],
            {"direction": "bidirectional"},
            b"gate panels",
        ),
    ],
)
def test_the_less_common_layouts_are_unpacked(tmp_path, name, shapes, attributes, layout):
    model, feeds = build_op(
        name, [noise(*shape) for shape in shapes], constant=(1, 2), **attributes
    )
    engine = compile_to(tmp_path / "a.sard", model.SerializeToString())
    assert layout in engine.read_bytes()
    plain = sard.InferenceSession(engine, options_with({"kernels": "reference"}))
    assert_close(plain.run(None, feeds), run(model, feeds, **REFERENCE))


@pytest.mark.parametrize(("side", "tile"), [(9, 2), (18, 4)])
def test_winograd_weights_are_unpacked_to_within_rounding(tmp_path, side, tile):
    inputs = [noise(1, 33, side, side), noise(20, 33, 3, 3) / 17]
    model, feeds = build_op("Conv", inputs, constant=(1,))
    engine = compile_to(tmp_path / "a.sard", model.SerializeToString())
    assert f"winograd tiles of {tile}".encode() in engine.read_bytes()
    plain = sard.InferenceSession(engine, options_with({"kernels": "reference"}))
    assert_close(plain.run(None, feeds), run(model, feeds, **REFERENCE))


def test_an_engine_loads_from_bytes_and_from_a_pickle(tmp_path, model, expected):
    assert_same(
        answer(sard.ModelCompiler(sard.SessionOptions(), model).compile_to_bytes()), expected
    )
    assert_same(answer(compile_to(tmp_path / "a.sard", model).read_bytes()), expected)
    wrapper = compile_to(tmp_path / "a.onnx", model)
    assert_same(answer(wrapper.read_bytes(), **{"ep.context_file_path": wrapper}), expected)
    assert_same(
        pickle.loads(pickle.dumps(sard.InferenceSession(wrapper))).run(None, FEEDS), expected
    )
    with pytest.raises(sard.InvalidArgument, match=r"ep\.context_file_path"):
        answer(wrapper.read_bytes())


def test_a_wrapper_survives_editing_with_onnx(tmp_path, model, expected):
    wrapper = onnx.load(path := compile_to(tmp_path / "a.onnx", model, embeds=True))
    wrapper.doc_string = "This moves the engine off its alignment."
    onnx.helper.set_model_props(wrapper, {"owner": "me"})
    onnx.save(wrapper, path)
    assert_same(answer(path), expected)
    assert sard.InferenceSession(path).get_modelmeta().custom_metadata_map == {"owner": "me"}
    wrapper.graph.input[0].name = "renamed"
    with pytest.raises(sard.InvalidGraph, match="'renamed' where its engine does not"):
        answer(wrapper.SerializeToString())


@pytest.mark.parametrize(
    ("entries", "files"),
    [
        ({"ep.context_enable": 1}, ["model_ctx.onnx", "model_ctx_Sard.bin"]),
        ({"ep.context_enable": 1, "ep.context_embed_mode": 1}, ["model_ctx.onnx"]),
        ({"ep.context_enable": 0, "ep.context_file_path": "b.onnx"}, []),
        (
            {"trt_dump_ep_context_model": True, "trt_ep_context_file_path": "b.onnx"},
            ["b.onnx", "b_Sard.bin"],
        ),
        (
            {"trt_dump_ep_context_model": 1, "trt_ep_context_file_path": ".", "embed_engine": 1},
            ["model_ctx.onnx"],
        ),
    ],
)
def test_onnxruntimes_keys_save_an_engine_once(model, expected, monkeypatch, entries, files):
    monkeypatch.chdir(model.parent)
    assert_same(answer(model, **entries), expected)
    for name in files[:1]:
        assert_same(answer(name, **entries), expected)
    assert set(names_in(model.parent)) == {"model.onnx", "weights", *files}


def test_compiling_never_overwrites_the_model(model, expected):
    with pytest.raises(sard.InvalidArgument, match="would overwrite the model"):
        compile_to(model, model)
    assert_same(answer(model), expected)


def test_the_command_compiles_wraps_and_describes(tmp_path, model, expected):
    command("compile", model, "-o", tmp_path / "a.sard")
    command("compile", tmp_path / "a.sard", "--embed")
    assert_same(answer(tmp_path / "a_ctx.onnx"), expected)
    described = report("info", tmp_path / "a_ctx.onnx")
    assert {"key": "device", "value": "cpu"} in described["engine"]


def test_the_command_names_the_file_that_it_saved_in_a_folder(tmp_path, model, expected):
    for folder in (tmp_path, f"{tmp_path}/new/"):
        saved = report("compile", model, "-o", folder)["output"]
        assert Path(saved) == Path(folder, "model_ctx.onnx")
        assert_same(answer(saved), expected)


def test_an_engine_for_a_gpu_is_made_without_one_and_runs_on_the_cpu(
    tmp_path, model, expected, capfd
):
    command("compile", model, "-o", path := tmp_path / "a.onnx", "--device=cuda", "--arch=sm_90")
    assert_close(answer(path), expected)
    assert "saved for the device cuda, and this is cpu" in capfd.readouterr().err
    with pytest.raises(sard.NotImplemented, match="saved for the device cuda"):
        answer(path, strict_engine=1)


def test_an_engine_runs_under_another_instruction_set(tmp_path, model, expected):
    command("compile", model, "-o", tmp_path / "a.sard", "--option", "instruction_set=portable")
    assert_close(answer(tmp_path / "a.sard"), expected, atol=1e-4)


@pytest.mark.parametrize("kernels", ["tuned", "reference"])
def test_an_engine_of_the_first_format_still_runs(expected, kernels):
    # Made from network() by `sard compile`. If this fails, users' engines have stopped working.
    assert_close(answer(SAMPLE, kernels=kernels), expected, atol=1e-4)


# ---- Refusing ----


def test_an_engine_that_is_cut_or_altered_anywhere_is_refused(tmp_path, model):
    whole = compile_to(tmp_path / "a.sard", model).read_bytes()
    for place in [*range(64), *range(64, len(whole), 61), len(whole) - 1]:
        altered = whole[:place] + bytes([whole[place] ^ 1 << place % 8]) + whole[place + 1 :]
        for content in (whole[:place], altered):
            with pytest.raises((sard.InvalidProtobuf, sard.NotImplemented)):
                answer(content)
    for content, message in [(whole[:-1], "cut short"), (whole[:-1] + b"?", "checksum")]:
        with pytest.raises(sard.InvalidProtobuf, match=f"{message}.*sard compile"):
            answer(content)


@pytest.mark.parametrize("location", ["{folder}/a_Sard.bin", "../a_Sard.bin", "a_Sard.bin"])
def test_an_engine_outside_the_wrappers_folder_needs_trust(
    tmp_path, model, expected, monkeypatch, location
):
    monkeypatch.chdir(tmp_path)
    wrapper = compile_to(tmp_path / "a.onnx", model).rename(model.with_name("a.onnx"))
    set_attribute(wrapper, "ep_cache_context", location.format(folder=tmp_path))
    with pytest.raises((sard.InvalidGraph, sard.Fail), match=r"trust_engine_path|is missing"):
        answer(wrapper)
    assert_same(answer(wrapper, trust_engine_path=1), expected)


def test_another_runtimes_engine_is_refused_by_name(tmp_path, model):
    set_attribute(
        wrapper := compile_to(tmp_path / "a.onnx", model), "source", "QNNExecutionProvider"
    )
    with pytest.raises(sard.NotImplemented, match=r"compiled by QNNExecutionProvider.*original"):
        answer(wrapper)


# ---- The cache ----


def test_the_cache_is_filled_once_and_then_used(tmp_path, model, expected):
    cache = tmp_path / "new/cache"
    assert_same(answer(model, engine_cache=cache), expected)
    (entry,) = cache.iterdir()
    inode = entry.stat().st_ino
    session = sard.InferenceSession(model, options_with({"engine_cache": cache}))
    assert_same(session.run(None, FEEDS), expected)
    assert str(entry) in Path("/proc/self/maps").read_text()
    assert entry.stat().st_ino == inode


def test_a_changed_weight_or_option_never_meets_an_old_engine(tmp_path, model, expected):
    entries = {
        "trt_engine_cache_enable": True,
        "trt_engine_cache_path": tmp_path / "cache",
        "trt_engine_cache_prefix": "mine",
    }
    answer(model, **entries)
    data = model.with_name("weights")
    times = data.stat()
    numbers = np.fromfile(data, np.float32)
    numbers[-1] += f32(1)
    numbers.tofile(data)
    os.utime(data, ns=(times.st_atime_ns, times.st_mtime_ns))
    changed = answer(model, **entries)
    assert_same(changed, answer(model))
    assert not np.array_equal(changed, expected)
    for extra in ({"optimization": "basic"}, {"dim.batch": 1}, {"kernels": "reference"}):
        answer(model, **entries, **extra)
    assert [name[:5] for name in names_in(tmp_path / "cache")] == ["mine_"] * 5


def test_a_damaged_entry_is_rebuilt(tmp_path, model, expected, capfd):
    answer(model, engine_cache=tmp_path / "cache")
    (entry,) = (tmp_path / "cache").iterdir()
    whole = entry.read_bytes()
    entry.write_bytes(whole[:-100])
    assert_same(answer(model, engine_cache=entry.parent), expected)
    assert "rebuilding a cached engine" in capfd.readouterr().err
    assert entry.read_bytes() == whole


def test_a_cache_that_cannot_be_written_is_a_warning(model, expected, capfd):
    assert_same(answer(model, engine_cache=model / "under a file"), expected)
    assert "the engine was not cached" in capfd.readouterr().err
