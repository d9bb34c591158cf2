"""Writes the fuzz targets' first inputs: python -m fuzz.seeds FOLDER [TESTS]...

The models are those of ONNX's backend suite, and those that the named tests run.
"""

import random
import struct
import sys
import warnings
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.lib.format import write_array
from onnx import numpy_helper
from onnx.backend.test.case.test_case import TestCase
from onnx.backend.test.loader import load_model_tests

import sard
from fuzz.harvest import models_run_by

LARGEST_SEED = 8192
ERRORS = (sard.InvalidGraph, sard.InvalidArgument, sard.NotImplemented)


def distinct_models() -> dict[str, tuple[onnx.ModelProto, dict[str, Any]]]:
    """A small model and its feeds for each use of each operator, by name."""
    with warnings.catch_warnings(action="ignore"):  # Making the cases overflows on purpose.
        cases = load_model_tests(kind="node")
    distinct: dict[object, TestCase] = {}
    for case in cases:
        assert case.model
        node, *others = case.model.graph.node
        if not others and node.op_type != "ImageDecoder":
            settings = [(a.name, a.s, a.i != 0) for a in node.attribute]
            distinct.setdefault((node.op_type, len(node.input), len(node.output), *settings), case)
    return {case.name: _with_constants(case) for case in distinct.values()}


def _with_constants(case: TestCase) -> tuple[onnx.ModelProto, dict[str, Any]]:
    """All tensors but the first become weights, which back ends may pack."""
    assert case.model and case.data_sets
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    del model.graph.input[:]
    feeds: dict[str, Any] = {}
    for port, value in zip(case.model.graph.input, case.data_sets[0][0], strict=True):
        feed = numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value
        if feeds and port.type.HasField("tensor_type"):
            model.graph.initializer.append(numpy_helper.from_array(np.asarray(feed), port.name))
        else:
            model.graph.input.append(port)
            feeds[port.name] = feed
    return model, feeds


def _in_a_function(model: onnx.ModelProto) -> onnx.ModelProto:
    """The same model with its node in a function, and that node's attributes passed to it."""
    result = onnx.ModelProto()
    result.CopyFrom(model)
    call = result.graph.node[0]
    function = result.functions.add(domain="local", name="F", opset_import=model.opset_import)
    function.input.extend(call.input)
    function.output.extend(call.output)
    node = function.node.add(
        op_type=call.op_type, domain=call.domain, input=call.input, output=call.output
    )
    for attribute in call.attribute:
        node.attribute.add(name=attribute.name, type=attribute.type, ref_attr_name=attribute.name)
    call.op_type, call.domain = "F", "local"
    return result


def _compiled(model: bytes) -> bytes:
    return sard.ModelCompiler(sard.SessionOptions(), model).compile_to_bytes()


def _engine_graph(model: bytes) -> bytes:
    wrapper = onnx.load_from_string(_compiled(model))
    engine: bytes = next(
        a.s for a in wrapper.graph.node[0].attribute if a.name == "ep_cache_context"
    )
    (size,) = struct.unpack_from("<Q", engine, 32)
    return engine[48 : 48 + size]


def _write_arrays(folder: Path) -> None:
    for index, kind in enumerate(["<f4", ">i2", "?", ">c8", "<U3", ">U2", "S2", "V2"]):
        array = np.zeros((2, 3, 2), kind) if kind == "V2" else np.arange(12).astype(kind)
        with open(folder / str(index), "wb") as file:
            version = (1 + index % 3, 0)
            write_array(file, array.reshape(2, 3, 2).T if index % 2 else array, version)


def _suite_models() -> Iterator[bytes]:
    for index, (model, _) in enumerate(distinct_models().values()):
        for output in model.graph.output:
            output.ClearField("type")  # So that a mutant may give another.
        yield (model if index % 8 else _in_a_function(model)).SerializeToString()


def _rare_models() -> Iterator[bytes]:
    """Sparse weights, which also let a small file reach Winograd's method; and a wrapped engine."""
    text = '<ir_version: 10, opset_import: ["" : 21]> g (float[1, 16, H, W] x) => (float[] y) {%s}'
    for indices in ([4, 300], [[0, 0, 1, 1], [2, 1, 1, 0]]):
        for dilation in (1, 2):
            node = f"y = Conv <pads = [2, 2, 2, 2], dilations = [{dilation}, {dilation}]> (x, w)"
            model = onnx.parser.parse_model(text % node)
            model.graph.sparse_initializer.add(
                values=numpy_helper.from_array(np.ones(2, np.float32), "w"),
                indices=numpy_helper.from_array(np.array(indices)),
                dims=[16, 16, 3, 3],
            )
            yield model.SerializeToString()
    yield _compiled(onnx.parser.parse_model(text % "y = Relu(x)").SerializeToString())


def main(folder: Path, tests: list[str]) -> None:
    for target in ("model", "engine", "npy", "graph"):
        (folder / target).mkdir(parents=True, exist_ok=True)
    _write_arrays(folder / "npy")
    for seed in range(200):
        (folder / "graph" / str(seed)).write_bytes(random.Random(seed).randbytes(16 + seed // 2))
    models = [*_suite_models(), *_rare_models(), *models_run_by(tests, LARGEST_SEED)]
    for index, content in enumerate(models):
        if len(content) <= LARGEST_SEED:
            (folder / "model" / str(index)).write_bytes(content)
            with suppress(*ERRORS):  # It may have run only with a test's own options.
                (folder / "engine" / str(index)).write_bytes(_engine_graph(content))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
