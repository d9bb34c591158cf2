"""The backend suite of the installed onnx package on the GPU, and how much of it runs there."""

import re
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner
from support.gpu import host_steps, needs_gpu, on_gpu, steps_of, traced
from support.graphs import ERRORS, open_session

import sard

pytestmark = needs_gpu

ORDINARY = {"bool", "float16", "bfloat16", "float32", "float64"} | {
    f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}


def suite():
    if sard.get_device() != "GPU":
        return {}
    with warnings.catch_warnings(action="ignore"):  # Making the cases overflows on purpose.
        return {case.name: case for case in load_model_tests(kind="node")}


CASES = suite()


def plain(value):
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    return np.asarray(value) if isinstance(value, np.generic) else value


def contents(case):
    """The model, its feeds and its outputs. Newer versions of onnx make them instead of storing."""
    if case.model:
        model, (inputs, outputs) = case.model, case.data_sets[0]
    else:
        folder = Path(case.model_dir)
        model = onnx.load(folder / "model.onnx")
        inputs, outputs = [], []
        for values, ports, prefix in (
            (inputs, model.graph.input, "in"),
            (outputs, model.graph.output, "out"),
        ):
            for index, port in enumerate(ports):
                file = folder / f"test_data_set_0/{prefix}put_{index}.pb"
                Runner._load_proto(None, str(file), values, port.type)
    feeds = {
        port.name: plain(value) for port, value in zip(model.graph.input, inputs, strict=False)
    }
    return model, feeds, [plain(value) for value in outputs]


def check(session, case, feeds, expected):
    Runner.assert_similar_outputs(expected, session.run(None, feeds), case.rtol, case.atol)


@pytest.mark.parametrize("name", CASES)
def test_passes_wherever_the_cpu_does(name):
    model, feeds, expected = contents(CASES[name])
    try:
        check(open_session(model), CASES[name], feeds, expected)
    except (AssertionError, TypeError, *ERRORS):
        pytest.skip("tests/ops/test_backend_suite.py lists why this fails on the CPU")
    check(on_gpu(model), CASES[name], feeds, expected)


def is_ordinary(value):
    return isinstance(value, np.ndarray) and value.dtype.name in ORDINARY


def test_most_cases_on_ordinary_tensors_run_wholly_on_the_gpu(tmp_path):
    on_host = {}
    for name, case in CASES.items():
        model, feeds, expected = contents(case)
        if re.match("test_image_decoder", name) or not all(
            map(is_ordinary, [*feeds.values(), *expected])
        ):
            continue
        try:
            session = traced(model, tmp_path)
            session.run(None, feeds)
            on_host[name] = host_steps(steps_of(session))
        except ERRORS:
            on_host[name] = ["refused"]
    whole = sum(not steps for steps in on_host.values())
    others = sorted({steps[0] for steps in on_host.values() if steps})
    print(f"{whole} of {len(on_host)} cases run wholly on the GPU. The rest need {others}")
    assert whole >= 0.85 * len(on_host) > 1000
