"""Weights from the caller, seeds, and ONNX Runtime's descriptions of devices."""

import pickle
import weakref
from enum import IntEnum

import numpy as np
import onnx
import onnxruntime
import pytest
from support.front import PAIR, model, python, save, session

import sard

WEIGHTED = "g(float[2] x) => (float[2] y) <float[2] w = {1, 2}> { y = Mul(x, w) }"
ONES = {"x": np.ones(2, np.float32)}
OTHER_WEIGHTS = np.float32([5, 7])


def with_external_weights():
    proto = model(WEIGHTED)
    weights = proto.graph.initializer[0]
    weights.ClearField("float_data")
    weights.data_location = onnx.TensorProto.EXTERNAL
    weights.external_data.add(key="location", value="w.bin")
    return proto.SerializeToString()


@pytest.mark.parametrize(
    ("method", "arguments"),
    [
        ("add_initializer", ["w", sard.OrtValue.ortvalue_from_numpy(OTHER_WEIGHTS)]),
        ("add_external_initializers", [["w"], [sard.OrtValue.ortvalue_from_numpy(OTHER_WEIGHTS)]]),
        (
            "add_external_initializers_from_files_in_memory",
            [["w.bin"], [OTHER_WEIGHTS.view("B")], [8]],
        ),
    ],
)
def test_the_caller_may_bring_the_weights_and_they_are_pickled(method, arguments):
    options = sard.SessionOptions()
    getattr(options, method)(*arguments)
    loaded = sard.InferenceSession(with_external_weights(), options)
    for each in (loaded, pickle.loads(pickle.dumps(loaded))):
        assert each.run(None, ONES)[0].tolist() == [5, 7]


def test_weights_of_another_shape_are_refused():
    options = sard.SessionOptions()
    options.add_initializer("w", sard.OrtValue.ortvalue_from_numpy(np.float32([1, 2, 3])))
    with pytest.raises((sard.InvalidArgument, sard.InvalidGraph), match="'w'"):
        session(WEIGHTED, options)


NOISE = """
g(bool go) => (float[2] a, float[2] b) {
    a = RandomUniform<shape = [2]>()
    b = If(go) <then_branch = t() => (float[2] c) { c = RandomUniform<shape = [2]>() },
                else_branch = e() => (float[2] d) { d = Identity(a) }>
}"""
DRAWING = """
import sys, sard
for seed in (None, None, 1, 1, 2):
    if seed:
        sard.set_seed(seed)
    loaded = sard.InferenceSession(sys.argv[1])
    print(*(x[0] for _ in range(2) for x in loaded.run(None, {"go": True})))
"""


def test_a_seed_repeats_the_draws_of_every_node_in_later_sessions(tmp_path):
    lines = python("-c", DRAWING, save(NOISE, tmp_path / "noise.onnx")).stdout.splitlines()
    assert lines[2] == lines[3]
    assert len({number for line in lines for number in line.split()}) == 4 * 4


def test_each_enumeration_has_onnx_runtimes_numbers():
    ours = [
        kind for kind in vars(sard).values() if isinstance(kind, type) and issubclass(kind, IntEnum)
    ]
    assert ours
    for kind in ours:
        theirs = getattr(onnxruntime, kind.__name__).__members__
        assert kind.__members__ == {name: int(member) for name, member in theirs.items()}


@pytest.mark.parametrize("name", ["cpu", "cuda"])
def test_a_device_is_described_as_in_onnx_runtime(name):
    ours, theirs = (module.OrtDevice.make(name, 0) for module in (sard, onnxruntime))
    for fact in ("device_type", "device_id", "device_vendor_id", "device_mem_type"):
        assert getattr(ours, fact)() == int(getattr(theirs, fact)())


def test_a_session_runs_on_a_listed_device_and_says_where_its_inputs_belong():
    options = sard.SessionOptions()
    options.add_provider_for_devices(sard.get_ep_devices()[:1], {})
    loaded = session(PAIR, options)
    assert loaded.get_providers() == ["CPUExecutionProvider"]
    memories = loaded.get_input_memory_infos() + loaded.get_output_memory_infos()
    assert [memory.name for memory in memories] == ["Cpu"] * 4
    value = sard.OrtValue.ortvalue_from_shape_and_type(
        [1, 2], np.float32, "cuda", memory_info=memories[0]
    )
    assert value.device_name() == "cpu"


def test_a_policy_takes_the_gpu_only_if_it_asks_for_one_and_there_is_one():
    policies = sard.OrtExecutionProviderDevicePolicy
    for policy, device in [(policies.PREFER_CPU, "CPU"), (policies.PREFER_GPU, sard.get_device())]:
        options = sard.SessionOptions()
        options.set_provider_selection_policy(policy)
        loaded = session(PAIR, options)
        assert ("CUDAExecutionProvider" in loaded.get_providers()) == (device == "GPU")


def test_a_session_creates_values_too():
    value = session(PAIR).create_ortvalue_from_shape_and_type([3, 2], np.int8, "cpu")
    assert (value.shape(), value.data_type()) == ([3, 2], "tensor(int8)")


@pytest.mark.parametrize("kind", [sard.SessionOptions, sard.RunOptions])
def test_options_take_weak_references(kind):
    options = kind()
    assert weakref.ref(options)() is options


def test_an_enumeration_prints_as_its_name():
    level = sard.GraphOptimizationLevel.ORT_ENABLE_ALL
    assert str(level) == f"{level}" == "GraphOptimizationLevel.ORT_ENABLE_ALL"
    assert int(level) == 99
