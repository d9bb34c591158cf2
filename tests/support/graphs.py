"""Small models for tests: building them, running them in Sard and in its peers, comparing results.

check([op("Add", "x w", "y")], {"x": x}, {"y": x + w}, constants={"w": w})
check_op("Softmax", [x], expected, axis=0)
assert_agrees(build(nodes, feeds, ["y"]), feeds, run_onnxruntime)
"""

from collections.abc import Mapping

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import sard

LATEST_OPSET = onnx.defs.onnx_opset_version()

# Options for open_session and run.
REFERENCE = {"optimization": "none", "kernels": "reference"}
PATHS = {"reference": REFERENCE, "default": {}}

ERRORS = (sard.InvalidGraph, sard.InvalidArgument, sard.NotImplemented)

# ---- Arrays ----


def f32(values):
    return np.array(values, np.float32)


def i64(values):
    return np.array(values, np.int64)


def strings(values):
    return np.array(values, object)


def noise(*shape, dtype=np.float32, seed=0):
    """Normally distributed numbers, the same for the same arguments."""
    return np.asarray(np.random.default_rng([seed, *shape]).standard_normal(shape)).astype(dtype)


def element_type(array):
    if array.dtype.kind in "OSU":
        return onnx.TensorProto.STRING
    return helper.np_dtype_to_tensor_dtype(array.dtype)


# ---- Building ----


def op(op_type, inputs, outputs, **attributes):
    """A node. Names are separated by spaces, "_" is one left out, and arrays become tensors."""

    def names(text):
        return ["" if name == "_" else name for name in text.split()]

    for name, value in attributes.items():
        if isinstance(value, np.ndarray):
            attributes[name] = numpy_helper.from_array(value)
    return helper.make_node(op_type, names(inputs), names(outputs), **attributes)


def declare(name, example=None, shape=...):
    """Describes a value by an array or a list of arrays, or leaves its type to the runtime."""
    if example is None:
        return helper.make_empty_tensor_value_info(name)
    if isinstance(example, list):
        return helper.make_tensor_sequence_value_info(name, element_type(example[0]), None)
    shape = example.shape if shape is ... else shape
    return helper.make_tensor_value_info(name, element_type(example), shape)


def subgraph(nodes, inputs, outputs, constants=None):
    """A graph for an attribute. Names are separated by spaces, and no type is declared."""
    ports = [[declare(name) for name in names.split()] for names in (inputs, outputs)]
    tensors = [numpy_helper.from_array(array, name) for name, array in (constants or {}).items()]
    return helper.make_graph(nodes, "inner", *ports, tensors)


def build(
    nodes, feeds, outputs, constants=None, *, opset=None, domains=None, shapes=None, functions=()
):
    """A model with an input like each feed, and with the named outputs.

    `shapes` declares inputs otherwise: {"x": ["batch", 3]}, or {"x": None} for no rank. `domains`
    gives the versions of other domains than ONNX's, which default to 1.
    """
    graph = helper.make_graph(
        nodes,
        "test",
        [declare(name, feed, (shapes or {}).get(name, ...)) for name, feed in feeds.items()],
        [declare(name) for name in outputs],
        [numpy_helper.from_array(array, name) for name, array in (constants or {}).items()],
    )
    versions = {node.domain: 1 for node in nodes} | {"": opset or LATEST_OPSET} | (domains or {})
    imports = [helper.make_opsetid(*pair) for pair in versions.items()]
    return helper.make_model(graph, opset_imports=imports, ir_version=10, functions=functions)


def build_op(op_type, inputs, output_count=1, *, opset=None, constant=(), **attributes):
    """A model of one node, and its feeds. Inputs are None if left out, and are constants if their
    position is in `constant`."""
    names = ["_" if value is None else f"in{i}" for i, value in enumerate(inputs)]
    outputs = [f"out{i}" for i in range(output_count)]
    given = {i: value for i, value in enumerate(inputs) if value is not None}
    feeds = {names[i]: value for i, value in given.items() if i not in constant}
    constants = {names[i]: value for i, value in given.items() if i in constant}
    node = op(op_type, " ".join(names), " ".join(outputs), **attributes)
    versions = {"domains": {node.domain: opset or 1}} if node.domain else {"opset": opset}
    return build([node], feeds, outputs, constants, **versions), feeds


# ---- Running ----


def open_session(model, **options):
    """The options are Sard's own: open_session(model, threads=2, kernels="reference")."""
    session_options = sard.SessionOptions()
    for name, value in options.items():
        session_options.add_session_config_entry(f"sard.{name}", str(value))
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    return sard.InferenceSession(source, session_options)


def run(model, feeds, **options):
    return open_session(model, **options).run(None, feeds)


def run_op(op_type, inputs, output_count=1, **arguments):
    return run(*build_op(op_type, inputs, output_count, **arguments))


def run_evaluator(model, feeds):
    """The answer of the onnx package's reference evaluator."""
    outputs = ReferenceEvaluator(model).run(None, feeds)
    return [output if isinstance(output, list) else np.asarray(output) for output in outputs]


def run_onnxruntime(model, feeds):
    """ONNX Runtime's answer, without its optimisations. The model needs an opset that it knows."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)


# ---- Comparing ----


def _is_float(dtype):
    return "float" in dtype.name or dtype.kind == "c"


def assert_close(got, want, *, rtol=None, atol=None, where="output"):
    """Kinds, types and shapes must be equal, and so must all elements but floats.

    Those may differ by 1e-5 if they have 32 bits, 1e-12 if 64, and otherwise by one step of their
    type, both relatively and absolutely.
    """
    if isinstance(want, list | tuple | Mapping):
        assert isinstance(got, Mapping) == isinstance(want, Mapping), where
        assert not isinstance(got, np.ndarray) and len(got) == len(want), where
        for key in want if isinstance(want, Mapping) else range(len(want)):
            assert_close(got[key], want[key], rtol=rtol, atol=atol, where=f"{where}[{key!r}]")
        return
    got, want = np.asarray(got), np.asarray(want)
    want = want.astype(object) if want.dtype.kind == "U" else want
    got = got.astype(object) if got.dtype.kind == "U" else got
    assert (got.dtype, got.shape) == (want.dtype, want.shape), (
        f"{where} is {got.dtype}{list(got.shape)}, expected {want.dtype}{list(want.shape)}"
    )
    if not _is_float(want.dtype):
        np.testing.assert_array_equal(got, want, err_msg=where)
        return
    info = ml_dtypes.finfo(want.dtype)
    step = {32: 1e-5, 64: 1e-12}.get(info.bits, float(info.eps))
    wide = np.complex128 if want.dtype.kind == "c" else np.float64
    np.testing.assert_allclose(
        got.astype(wide),
        want.astype(wide),
        rtol=step if rtol is None else rtol,
        atol=step if atol is None else atol,
        err_msg=where,
    )


def assert_gives(model, feeds, expected, *, rtol=None, atol=None):
    """Both the reference kernels alone and the default path give the expected list of outputs."""
    for path, options in PATHS.items():
        outputs = run(model, feeds, **options)
        assert_close(outputs, list(expected), rtol=rtol, atol=atol, where=f"{path} path: output")


def assert_agrees(model, feeds, peer=run_evaluator, **tolerances):
    """Both paths agree with run_evaluator or run_onnxruntime."""
    assert_gives(model, feeds, peer(model, feeds), **tolerances)


def assert_refused(model, feeds, message):
    """Both paths fail, while loading or running, with a message that matches the pattern."""
    for options in PATHS.values():
        with pytest.raises(ERRORS, match=message):
            run(model, feeds, **options)


def check(nodes, feeds, expected, constants=None, *, rtol=None, atol=None, **arguments):
    """Builds a model, and expects the outputs that the dict names from both paths."""
    model = build(nodes, feeds, expected, constants, **arguments)
    assert_gives(model, feeds, expected.values(), rtol=rtol, atol=atol)


def check_op(op_type, inputs, expected, *, rtol=None, atol=None, **arguments):
    """The same for one node (see build_op). Several expected outputs come as a tuple."""
    outputs = expected if isinstance(expected, tuple) else (expected,)
    model, feeds = build_op(op_type, inputs, len(outputs), **arguments)
    assert_gives(model, feeds, outputs, rtol=rtol, atol=atol)


def refuse_op(op_type, inputs, message, output_count=1, **arguments):
    assert_refused(*build_op(op_type, inputs, output_count, **arguments), message)
