"""Each case of ONNX's operator suite gives x86 Linux's answer on Arm and on Windows.

Their C libraries round differently, `char` is unsigned on one and `long` has 32 bits on the other.
"""

import json
import re
import warnings

import numpy as np
import onnx
import pytest
from emulators import MACHINES
from onnx.backend.test.case.node import collect_testcases
from support.graphs import assert_close, run

# Sard decodes no images, these machines have no PCRE2, and numbers without a seed never repeat.
LEFT_OUT = re.compile(r"test_(image_decoder|regex_full_match|bernoulli(?!_seed))")


def with_default_inputs(case):
    """The case's model with its inputs inside, or None unless they are all tensors."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    for port, value in zip(model.graph.input, case.data_sets[0][0], strict=True):
        if not port.type.HasField("tensor_type"):
            return None
        if not isinstance(value, onnx.TensorProto):
            value = onnx.numpy_helper.from_array(np.asarray(value))  # noqa: PLW2901
        model.graph.initializer.add().CopyFrom(value)
        model.graph.initializer[-1].name = port.name
    return model


@pytest.fixture(scope="module")
def answers(tmp_path_factory):
    """For each model's path, its outputs here."""
    folder, answers = tmp_path_factory.mktemp("operators"), {}
    with warnings.catch_warnings(action="ignore"):  # Making the cases overflows on purpose.
        cases = collect_testcases(None)
    for case in cases:
        model = with_default_inputs(case)
        if model and not LEFT_OUT.match(case.name):
            onnx.save(model, folder / case.name)
            answers[folder / case.name] = run(model, {})
    assert len(answers) > 1000
    return answers


def decode(value):
    if value is None:
        return None
    if isinstance(value, str):
        raise AssertionError(bytes.fromhex(value).decode())
    if isinstance(value, list):
        return [decode(item) for item in value]
    pieces = [bytes.fromhex(piece) for piece in value["pieces"]]
    if value["type"] == onnx.TensorProto.STRING:
        return np.array([piece.decode() for piece in pieces], object).reshape(value["dims"])
    dtype = onnx.helper.tensor_dtype_to_np_dtype(value["type"])
    return np.frombuffer(pieces[0], dtype).reshape(value["dims"])


@pytest.mark.parametrize("machine", MACHINES.values(), ids=MACHINES)
def test_every_operator_agrees(machine, answers, tmp_path):
    (tmp_path / "list").write_text("\n".join(map(str, answers)))
    lines = machine.execute("tests/run_models", tmp_path / "list").stdout.splitlines()
    failures = []
    for line, (path, expected) in zip(lines, answers.items(), strict=True):
        try:
            assert_close(decode(json.loads(line)), expected)
        except AssertionError as failure:
            failures.append(f"{path.name}: {failure}")
    assert not failures, "\n".join(failures)
