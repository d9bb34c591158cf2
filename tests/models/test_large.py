"""A model of 5 GB, and its engine. They need 6 GB of memory and as much of disk."""

import shutil

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from support.front import command, python

WIDTH, LAYERS, WORDS, MARKS = 8192, 15, 32768, 4
SIZE = 4 * WIDTH * (LAYERS * WIDTH + WORDS)

PEAK = """
import re, sys, numpy, sard
def memory(field):
    return 1024 * int(re.search(field + r":\\s*(\\d+)", open("/proc/self/status").read())[1])
before = memory("VmRSS")
session = sard.InferenceSession(sys.argv[1])
numpy.save(sys.argv[2], session.run(None, {"word": numpy.array([int(sys.argv[3])])})[0])
print(memory("VmHWM") - before, memory("RssAnon"))
"""


def external(name, rows, offset):
    tensor = TensorProto(name=name, data_type=TensorProto.FLOAT, dims=[rows, WIDTH])
    tensor.data_location = TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value="weights")
    tensor.external_data.add(key="offset", value=str(4 * WIDTH * offset))
    return tensor


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """An embedding and a chain of products. Each moves a few numbers to other columns, and is
    otherwise a hole in the file. Each also holds 1/3, or it would be kept in 16 bits."""
    folder, rng = tmp_path_factory.mktemp("large"), np.random.default_rng(0)
    rows = np.memmap(folder / "weights", np.float32, "w+", shape=(SIZE // 4 // WIDTH, WIDTH))
    columns, numbers = rng.choice(WIDTH, MARKS, replace=False), np.arange(1.0, MARKS + 1)
    rows[WORDS - 1, columns], rows[0, 0] = numbers, 1 / 3
    nodes = [helper.make_node("Gather", ["table", "word"], ["x0"])]
    weights = [external("table", WORDS, 0)]
    for layer in range(LAYERS):
        first, targets = WORDS + layer * WIDTH, rng.choice(WIDTH, MARKS, replace=False)
        rows[first + columns, targets] = 2
        rows[first + np.setdiff1d(range(WIDTH), columns)[0], 0] = 1 / 3  # It meets only a zero.
        columns, numbers = targets, 2 * numbers
        weights.append(external(f"w{layer}", WIDTH, first))
        nodes.append(helper.make_node("MatMul", [f"x{layer}", f"w{layer}"], [f"x{layer + 1}"]))
    rows.flush()
    word = helper.make_tensor_value_info("word", TensorProto.INT64, ["n"])
    result = helper.make_tensor_value_info(f"x{LAYERS}", TensorProto.FLOAT, ["n", WIDTH])
    graph = helper.make_graph(nodes, "large", [word], [result], weights)
    onnx.save(helper.make_model(graph), folder / "model.onnx")
    expected = np.zeros((1, WIDTH), np.float32)
    expected[0, columns] = numbers
    yield folder, expected
    shutil.rmtree(folder)


def memory_of(path, expected):
    """The peak, and what the process has to itself in the end."""
    output = python("-c", PEAK, path, answer := path.with_name("answer.npy"), WORDS - 1).stdout
    np.testing.assert_array_equal(np.load(answer), expected)
    return [int(number) for number in output.split()]


def test_it_loads_in_little_more_than_its_size(large):
    folder, expected = large
    peak, _ = memory_of(folder / "model.onnx", expected)
    print(f"{SIZE} bytes of weights, and a peak of {peak / SIZE:.3f} times that")
    assert SIZE > 5e9
    assert 0.95 * SIZE < peak < 1.2 * SIZE


def test_its_engine_works_as_a_file_and_cannot_be_embedded(large):
    folder, expected = large
    command("compile", folder / "model.onnx")
    assert (folder / "model_ctx_Sard.bin").stat().st_size > 2**32
    _, private = memory_of(folder / "model_ctx.onnx", expected)
    assert private < 0.05 * SIZE
    words = "compile", folder / "model_ctx.onnx", "--embed", "-o", folder / "embedded.onnx"
    assert "holds at most 2 GB" in command(*words, status=1).stderr
    assert not (folder / "embedded.onnx").exists()
