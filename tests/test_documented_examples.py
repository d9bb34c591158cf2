"""Runs the examples in the pages on Sard's interfaces."""

import os
import re

import numpy as np
import pytest
from support.front import BUILD, DIGITS, REPOSITORY, execute, python

import sard


@pytest.fixture(autouse=True)
def in_a_copy_of_the_repository(tmp_path, monkeypatch):
    for name in ("examples", "include"):
        (tmp_path / name).symlink_to(REPOSITORY / name)
    (tmp_path / "build").symlink_to(BUILD)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(BUILD), prepend=os.pathsep)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(BUILD), prepend=os.pathsep)


def examples(page, language):
    text = (REPOSITORY / "docs" / page).read_text()
    blocks = re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    assert blocks
    return "\n".join(blocks)


def first_probability(ink):
    pictures = np.full((1, 1, 8, 8), ink, np.float32)
    (probabilities,) = sard.InferenceSession(DIGITS).run(None, {"pictures": pictures})
    return pytest.approx(probabilities[0, 0], rel=1e-4)


@pytest.mark.parametrize("page", ["../README.md", "python.md", "moving-from-onnxruntime.md"])
def test_the_python_examples_run(page):
    python("-W", "error", "-c", examples(page, "python"))


def test_the_training_example_runs():
    assert "sard.attention_backward" in python("-c", examples("training.md", "python")).stdout


def test_the_command_examples_run():
    execute("sh", "-e", "-c", examples("command.md", "sh"))
    assert np.load("answers/probabilities.npy")[0, 0] == first_probability(0.5)


def test_the_c_example_in_the_docs_runs(tmp_path):
    (tmp_path / "main.c").write_text(examples("c.md", "c"))
    execute("cc", "-Wall", "-Werror", "main.c", "-Iinclude", "-Lbuild", "-lsard")
    assert float(execute("./a.out").stdout) == first_probability(0)


def test_the_c_example_on_the_callers_memory_runs():
    lines = execute(BUILD / "own_memory", DIGITS).stdout.splitlines()
    assert [float(line.split()[-1]) for line in lines] == list(map(first_probability, range(3)))
