"""Real models and engine files give x86 Linux's answers on Arm and on Windows."""

import json
import shutil

import numpy as np
import pytest
from answers import NAMES, answer, assert_agrees, prepare
from emulators import ARM, MACHINES, WINDOWS
from support.front import DIGITS, command

on_each_machine = pytest.mark.parametrize("machine", MACHINES.values(), ids=MACHINES)


def run(machine, model, sample, folder, *flags):
    inputs = [f"{name}={file}" for name, file in sample.inputs.items()]
    machine.command("run", model, *inputs, "--out", folder, *flags)
    return [np.load(folder / f"{name}.npy") for name in sample.outputs]


@on_each_machine
@pytest.mark.parametrize("name", NAMES)
def test_a_model_agrees(machine, name, tmp_path):
    sample = prepare(name)
    assert_agrees(sample, run(machine, sample.model, sample, tmp_path))


@on_each_machine
@pytest.mark.parametrize("name", NAMES)
def test_an_engine_saved_here_runs_there(machine, name, tmp_path):
    sample = prepare(name)
    assert_agrees(sample, run(machine, sample.engine, sample, tmp_path))


@on_each_machine
@pytest.mark.parametrize("name", ["mobilenet-v2", "minilm-int8"])
def test_an_engine_saved_there_runs_here(machine, name, tmp_path):
    sample = prepare(name)
    machine.command("compile", sample.model, "-o", tmp_path / "model_ctx.onnx")
    assert_agrees(sample, list(answer(tmp_path / "model_ctx.onnx", sample.feeds).values()))


@pytest.mark.parametrize("instruction_set", ARM)
def test_each_arm_processor_gets_its_best_instruction_set(instruction_set):
    facts = json.loads(ARM[instruction_set].command("doctor", "--json").stdout)["cpu"]
    assert {fact["name"]: fact["value"] for fact in facts}["instruction set"] == instruction_set


def test_the_arm_instruction_sets_give_the_same_bits_on_a_quantised_model(tmp_path):
    sample = prepare("minilm-int8")
    first, *others = (run(machine, sample.engine, sample, tmp_path) for machine in ARM.values())
    for outputs in others:
        np.testing.assert_array_equal(outputs, first)


def test_the_command_on_windows_takes_paths_in_any_letters(tmp_path):
    sample, folder = prepare("lightgbm"), tmp_path / "modèles 模型 🙂"
    folder.mkdir()
    shutil.copy(sample.model, folder / "модель.onnx")
    windows_folder = "Z:" + str(folder).replace("/", "\\")
    WINDOWS.command("compile", f"{windows_folder}\\модель.onnx")
    engine = f"{windows_folder}\\модель_ctx.onnx"
    assert_agrees(sample, run(WINDOWS, engine, sample, folder / "出力" / "λ"))
    failure = WINDOWS.command("info", f"{windows_folder}\\нет.onnx", status=1)
    assert f"'{windows_folder}\\нет.onnx' does not exist" in failure.stderr


@on_each_machine
def test_the_other_commands_work(machine):
    for words in (["info", DIGITS], ["info", DIGITS, "--json"]):
        assert machine.command(*words).stdout == command(*words).stdout
    assert "Conv" in machine.command("explain", DIGITS).stdout
    machine.command("check", DIGITS)
    figures = json.loads(machine.command("bench", DIGITS, "--runs", 3, "--json").stdout)
    assert figures["peak_memory_bytes"] > 0
