"""Loading, describing and running models from Python."""

import collections
import copy
import gc
import json
import multiprocessing
import pickle
import queue
import sys
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime
import pytest
from support.front import DIGITS, PAIR, identity, model, python, save, session

import sard

A, B = np.float32([[5, 7]]), np.float32([[1, 2]])
FEED = {"a": A, "b": B}


def lists(results):
    return [result.tolist() for result in results]


def test_a_real_model_gives_onnx_runtimes_answers():
    feed = {"pictures": np.random.default_rng(0).uniform(0, 16, (5, 1, 8, 8)).astype(np.float32)}
    expected = onnxruntime.InferenceSession(DIGITS).run(None, feed)
    for source in (DIGITS, str(DIGITS), DIGITS.read_bytes()):
        np.testing.assert_allclose(
            sard.InferenceSession(source).run(None, feed), expected, atol=1e-5
        )


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (None, [[[6, 9]], [[4, 5]]]),
        ([], [[[6, 9]], [[4, 5]]]),
        ("", [[[6, 9]], [[4, 5]]]),
        (("gap",), [[[4, 5]]]),
        (["gap", "sum", "gap"], [[[4, 5]], [[6, 9]], [[4, 5]]]),
    ],
)
def test_outputs_come_in_the_order_asked_for(names, expected):
    assert lists(session(PAIR).run(names, FEED)) == expected


def test_run_takes_keywords_and_any_mapping():
    feed = collections.UserDict(FEED, unused=None)
    results = session(PAIR).run(
        input_feed=feed, run_options=sard.RunOptions(), output_names=["sum"]
    )
    assert lists(results) == [[[6, 9]]]


def test_a_model_may_have_many_ports():
    inputs = ", ".join(f"float x{i}" for i in range(40))
    outputs = ", ".join(f"float y{i}" for i in range(40))
    nodes = " ".join(f"y{i} = Neg(x{i})" for i in range(40))
    feed = {f"x{i}": np.array(i, np.float32) for i in range(40)}
    results = session(f"g({inputs}) => ({outputs}) {{ {nodes} }}").run(None, feed)
    assert lists(results) == [-i for i in range(40)]


def test_results_are_the_callers_own_and_outlive_the_session():
    running = session(
        "g(float[2] x) => (float[2] y, float[2] c) <float[2] c = {1, 2}> { y = Identity(x) }"
    )
    x = np.float32([3, 4])
    for result in running.run(None, {"x": x}):
        result[:] = 0
    results = running.run(None, {"x": x})
    del running
    gc.collect()
    assert lists(results) == [[3, 4], [1, 2]]


def test_runs_keep_no_reference_to_their_arguments():
    running, names, options = session(PAIR), ["sum"], sard.RunOptions()
    watched = A, B, FEED, names, options, running
    before = list(map(sys.getrefcount, watched))
    for _ in range(10):
        running.run(names, FEED, options)
        with pytest.raises(sard.InvalidArgument):
            running.run(names, {"a": A, "b": B[0]}, options)
    gc.collect()
    assert list(map(sys.getrefcount, watched)) == before


def test_ports_and_metadata_read_as_in_onnx_runtime():
    proto = model("""
    g(float[N,?,3] x, seq(int64[2]) s, optional(float[M]) o, float[1] w, double k) =>
        (float[N,?,3] y, seq(map(int64, float)) z) <float[1] w = {2}, float[1,2] p = {1, 2}> {
        y = Mul(x, w)
        z = ai.onnx.ml.ZipMap<classlabels_int64s = [1, 2]>(p)
    }""")
    proto.producer_name, proto.doc_string, proto.graph.doc_string = "maker", "模型", "graph"
    onnx.helper.set_model_props(proto, {"key": "value"})

    def describe(runtime):
        loaded = runtime.InferenceSession(proto.SerializeToString())
        ports = loaded.get_inputs(), loaded.get_overridable_initializers(), loaded.get_outputs()
        metadata = loaded.get_modelmeta()
        fields = [name for name in dir(onnxruntime.ModelMetadata) if not name.startswith("_")]
        return [list(map(str, group)) for group in ports], [
            getattr(metadata, name) for name in fields
        ]

    assert describe(sard) == describe(onnxruntime)


def test_a_feed_overrides_an_initializer():
    running = session("g(float x, float w) => (float y) <float w = {2}> { y = Mul(x, w) }")
    assert running.run(None, {"x": 3}) == [6]
    assert running.run(None, {"x": 3, "w": 5}) == [15]


def test_each_run_draws_new_random_numbers():
    running = session("g(float[9] x) => (float[9] y) { r = RandomNormalLike(x) y = Add(x, r) }")
    assert lists(running.run(None, {"x": [0] * 9})) != lists(running.run(None, {"x": [0] * 9}))


def test_threads_share_one_session():
    running = session(PAIR)

    def total(rows):
        ones = np.ones((rows, 2), np.float32)
        return running.run(["sum"], {"a": ones, "b": ones})[0].sum()

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(total, range(400))) == [4 * rows for rows in range(400)]


def test_run_async_passes_results_or_an_error_to_the_callback():
    replies, running = queue.Queue(), session(PAIR)
    running.run_async(["gap"], FEED, lambda *reply: replies.put(reply), "mine")
    results, user_data, problem = replies.get(timeout=60)
    assert (lists(results), user_data, problem) == ([[[4, 5]]], "mine", "")
    running.run_async(None, {"a": A, "b": B[0]}, lambda *reply: replies.put(reply), None)
    results, _, problem = replies.get(timeout=60)
    assert results == []
    assert "input 'b'" in problem


def test_importing_sard_imports_no_heavy_package():
    script = "import sys, sard; print({'numpy', 'ml_dtypes', 'json'} & set(sys.modules))"
    assert python("-S", "-c", script).stdout == "set()\n"


# ---- Options ----


def test_a_profile_has_onnx_runtimes_form(tmp_path):
    options = sard.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "profile")
    running = session("g(float[N] x) => (float[N] y) { y = Neg(x) }", options)
    running.run(None, {"x": [1, 2]})
    with open(running.end_profiling()) as file:
        load, step, run = json.load(file)
    assert running.end_profiling() == ""
    assert [load["name"], step["cat"], run["name"]] == [
        "session_initialization",
        "Node",
        "model_run",
    ]
    assert (step["args"]["op_name"], step["args"]["output_type_shape"]) == ("Neg", [{"float": [2]}])
    assert run["ts"] <= step["ts"] <= run["ts"] + run["dur"] + 1


def test_a_profile_that_is_never_ended_is_written_at_exit(tmp_path):
    script = "import sys, sard; o = sard.SessionOptions(); o.enable_profiling = True\n"
    script += "session = sard.InferenceSession(sys.argv[1], o)"
    assert python("-c", script, DIGITS, cwd=tmp_path).stderr == ""
    (path,) = tmp_path.glob("onnxruntime_profile_*.json")
    assert json.loads(path.read_text())[0]["name"] == "session_initialization"


def test_the_optimized_model_follows_the_optimization_level(tmp_path):
    def operators(level):
        options = sard.SessionOptions()
        options.graph_optimization_level = level
        options.optimized_model_filepath = str(tmp_path / "optimized.onnx")
        session(
            "g(float[N] x) => (float[N] y) { e = Exp(x) t = Transpose<perm = [0]>(e) y = Abs(t) }",
            options,
        )
        return [node.op_type for node in onnx.load(tmp_path / "optimized.onnx").graph.node]

    assert "Transpose" in operators(sard.GraphOptimizationLevel.ORT_DISABLE_ALL)
    assert "Transpose" not in operators(sard.GraphOptimizationLevel.ORT_ENABLE_BASIC)


def test_a_dimension_override_fixes_the_size():
    options = sard.SessionOptions()
    options.add_free_dimension_override_by_name("N", 2)
    running = session(identity("float[N]"), options)
    assert lists(running.run(None, {"x": [1, 2]})) == [[1, 2]]
    with pytest.raises(sard.InvalidArgument, match="must be 2"):
        running.run(None, {"x": [1]})


def test_an_unknown_config_key_warns_and_a_bad_value_fails():
    options = sard.SessionOptions()
    options.add_session_config_entry("session.novelty", "1")
    with pytest.warns(UserWarning, match="session.novelty"):
        assert (
            session(PAIR, options).get_session_options().get_session_config_entry("session.novelty")
            == "1"
        )
    options = sard.SessionOptions()
    options.add_session_config_entry("sard.threads", "many")
    with pytest.raises(sard.InvalidArgument, match="'threads' is 'many'"):
        session(PAIR, options)


def test_a_misspelt_option_of_sards_own_is_refused():
    options = sard.SessionOptions()
    options.add_session_config_entry("sard.memory_limt", "1000")
    with pytest.raises(sard.NotImplemented, match="no option 'memory_limt'"):
        session(PAIR, options)


def test_the_private_attributes_that_other_packages_read_are_as_in_onnx_runtime():
    ours, theirs = (
        module.InferenceSession(DIGITS, module.SessionOptions(), ["CPUExecutionProvider"])
        for module in (sard, onnxruntime)
    )
    ours.get_inputs()[0].shape[0] = 7
    for name in ("_providers", "_provider_options", "_model_bytes"):
        assert getattr(ours, name) == getattr(theirs, name)
    for name in ("_inputs_meta", "_outputs_meta"):
        assert list(map(str, getattr(ours, name))) == list(map(str, getattr(theirs, name)))
    assert ours._sess_options is ours.get_session_options()


def test_options_have_onnx_runtimes_attributes_and_defaults():
    for ours, theirs in [
        (sard.SessionOptions(), onnxruntime.SessionOptions()),
        (sard.RunOptions(), onnxruntime.RunOptions()),
    ]:
        for name in dir(theirs):
            value = getattr(theirs, name)
            if not name.startswith("_") and not isinstance(value, types.MethodType):
                assert getattr(ours, name) == getattr(value, "value", value), name
        with pytest.raises(AttributeError):
            ours.intra_op_threads = 1


def test_a_provider_that_sard_lacks_is_skipped_with_a_warning():
    with pytest.warns(UserWarning, match="CoreMLExecutionProvider"):
        running = session(PAIR, providers=["CoreMLExecutionProvider", ("CPUExecutionProvider", {})])
    assert running.get_provider_options() == {"CPUExecutionProvider": {}}


@pytest.mark.filterwarnings("ignore:setting ignored")
def test_a_missing_gpu_falls_back_to_the_cpu_with_a_warning():
    running = session(PAIR)
    with pytest.warns(UserWarning, match="CUDAExecutionProvider is not available"):
        running.set_providers(["CUDAExecutionProvider"], [{"device_id": 99}])
    assert running.get_providers() == ["CPUExecutionProvider"]
    assert lists(running.run(["sum"], FEED)) == [[[6, 9]]]


@pytest.mark.filterwarnings("ignore:CUDAExecutionProvider is not available")
@pytest.mark.parametrize(
    ("providers", "options"),
    [
        (None, [{"device_id": 0}]),
        (["CPUExecutionProvider"], [None]),
        (["CUDAExecutionProvider", "CPUExecutionProvider"], [{"device_id": 99}]),
    ],
)
def test_provider_options_may_be_left_out_as_onnx_runtime_forgives(providers, options):
    for runtime in (onnxruntime, sard):
        loaded = runtime.InferenceSession(DIGITS, None, providers, options)
        assert loaded.get_providers() == ["CPUExecutionProvider"]


def test_options_for_more_providers_than_are_given_are_refused():
    with pytest.raises(ValueError, match="1 providers but 2 sets"):
        session(PAIR, None, ["CPUExecutionProvider"], [{}, {}])


# ---- Pickling ----


def test_a_session_works_in_a_spawned_process():
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert lists(pool.apply(session(PAIR).run, (["sum"], FEED))) == [[[6, 9]]]


class PickledByPath(sard.InferenceSession):
    """How programs make ONNX Runtime's sessions fit for pickling."""

    def __getstate__(self):
        return {"path": DIGITS}

    def __setstate__(self, state):
        self.__init__(state["path"])


def test_a_subclass_keeps_its_own_way_of_pickling():
    assert copy.deepcopy(PickledByPath(DIGITS)).get_inputs()[0].name == "pictures"


def test_a_pickle_keeps_options_and_needs_no_file(tmp_path):
    options = sard.SessionOptions()
    options.intra_op_num_threads = 1
    path = save(PAIR, tmp_path / "pair.onnx")
    pickled = pickle.dumps(sard.InferenceSession(path, options))
    save(identity("float"), path)
    restored = copy.deepcopy(pickle.loads(pickled))
    assert restored.get_session_options().intra_op_num_threads == 1
    assert lists(restored.run(["sum"], FEED)) == [[[6, 9]]]


def test_a_pickle_finds_external_data_after_a_change_of_folder(tmp_path, monkeypatch):
    proto = model("g(float[2] x) => (float[2] y) { y = Add(x, w) }")
    proto.graph.initializer.append(onnx.numpy_helper.from_array(np.float32([1, 2]), "w"))
    onnx.save(proto, tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0)
    monkeypatch.chdir(tmp_path)
    running = sard.InferenceSession("m.onnx")
    monkeypatch.chdir("/")
    pickled = pickle.dumps(running)
    assert lists(pickle.loads(pickled).run(None, {"x": [1, 1]})) == [[2, 3]]
    (tmp_path / "m.onnx").unlink()
    assert lists(pickle.loads(pickled).run(None, {"x": [1, 1]})) == [[2, 3]]


def test_a_session_whose_file_changed_refuses_to_be_pickled(tmp_path):
    running = sard.InferenceSession(save(PAIR, tmp_path / "m.onnx"))
    save(identity("float"), tmp_path / "m.onnx")
    with pytest.raises(sard.Fail, match="has changed"):
        pickle.dumps(running)
