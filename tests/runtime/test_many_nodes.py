"""A graph of many nodes takes memory in proportion, and little stack. bench/nodes.py times it."""

import resource

import onnx
import pytest
from support.front import report

from zoo.sprawling import FEW, KINDS, MANY, sprawling_model

STACK = 256 << 10


def peak_memory(kind, count, path):
    onnx.save(sprawling_model(kind, count), path)
    found = report(
        *("bench", path, "--runs", 1, "--seconds", 0, "--threads", 1),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_STACK, (STACK, STACK)),
    )
    return found["peak_memory_bytes"]


@pytest.mark.parametrize("kind", KINDS)
def test_ten_times_the_nodes_take_about_ten_times_the_memory(kind, tmp_path):
    few, many = (peak_memory(kind, count, tmp_path / "model.onnx") for count in (FEW, MANY))
    assert many < 12 * few
