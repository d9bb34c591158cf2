"""Each tensor operator in every version and for every element type that its schema allows, with
full and with empty tensors, against a plain numpy definition."""

import math

import numpy as np
import onnx
import pytest
from support.graphs import assert_gives, build_op, i64, run_evaluator

# Small whole numbers, which every type holds, or at least rounds in one way.
NUMBERS = np.array([[[1, 2, 1], [4, 1, 2]], [[2, 2, 4], [1, 4, 1]]])
FIRST, LAST, BACK = i64([0]), i64([-1]), i64([-9])
MASK = np.array([True, False, True])


def same(x):
    return x


# The first opset with this form, the other inputs, the attributes, and the output. All keep the
# batch axis, so that they apply to an empty batch too.
MOVERS = {
    "Identity": (1, lambda x: [], {}, same),
    "Reshape": (5, lambda x: [i64([-1, 6])], {}, lambda x: x.reshape(-1, 6)),
    "Flatten": (1, lambda x: [], {}, lambda x: x.reshape(-1, 6)),
    "Unsqueeze": (13, lambda x: [LAST], {}, lambda x: x[..., None]),
    "Squeeze": (13, lambda x: [], {}, same),
    "Transpose": (1, lambda x: [], {}, np.transpose),
    "Expand": (8, lambda x: [i64([2, 1, 1, 1])], {}, lambda x: np.stack([x, x])),
    "Slice": (11, lambda x: [LAST, BACK, LAST, LAST], {}, lambda x: x[..., ::-1]),
    "Split": (13, lambda x: [i64([3])], {"axis": 2}, same),
    "Concat": (1, lambda x: [x], {"axis": 1}, lambda x: np.concatenate([x, x], 1)),
    "Tile": (6, lambda x: [i64([1, 2, 2])], {}, lambda x: np.tile(x, (1, 2, 2))),
    "Pad": (
        11,
        lambda x: [i64([0, 0, 1, 0, 0, 0])],
        {"mode": "edge"},
        lambda x: x[..., [0, 0, 1, 2]],
    ),
    "Trilu": (14, lambda x: [i64(-1)], {}, same),
    "CenterCropPad": (18, lambda x: [i64([1])], {"axes": [2]}, lambda x: x[..., 1:2]),
    "Gather": (1, lambda x: [i64([2, 0])], {"axis": 2}, lambda x: x[..., [2, 0]]),
    "GatherElements": (
        11,
        lambda x: [np.ones(x.shape, np.int32)],
        {"axis": 1},
        lambda x: x[:, [1, 1]],
    ),
    "GatherND": (
        12,
        lambda x: [np.ones((len(x), 1), np.int64)],
        {"batch_dims": 1},
        lambda x: x[:, 1],
    ),
    "ScatterElements": (
        11,
        lambda x: [np.ones(x[:, :1].shape, np.int64), x[:, :1]],
        {"axis": 1},
        lambda x: x[:, [0, 0]],
    ),
    "ScatterND": (11, lambda x: [np.arange(len(x))[::-1, None], x], {}, lambda x: x[::-1]),
    "TensorScatter": (24, lambda x: [x[:, 1:]], {}, lambda x: x[:, [1, 1]]),
    "Compress": (9, lambda x: [MASK], {"axis": 2}, lambda x: x[..., MASK]),
    "ReverseSequence": (
        10,
        lambda x: [np.full(len(x), 2)],
        {"batch_axis": 0, "time_axis": 1},
        lambda x: x[:, ::-1],
    ),
    "Shape": (1, lambda x: [], {}, lambda x: i64(x.shape)),
    "Size": (1, lambda x: [], {}, lambda x: i64(x.size)),
    "NonZero": (9, lambda x: [], {}, lambda x: i64(np.indices(x.shape).reshape(3, -1))),
}

UNARY = """
Abs Acosh Asinh Atan BitwiseNot Ceil Celu Cos Cosh Elu Erf Exp Expm1 Floor Gelu HardSigmoid
HardSwish Hardmax IsInf IsNaN LeakyRelu Log Log1p LogCumSumExp Mish Neg Not Reciprocal Relu Round
Selu Shrink Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Swish Tan Tanh ThresholdedRelu
"""
BINARY = """
Add And BitwiseAnd BitwiseOr BitwiseXor Div Equal Greater GreaterOrEqual Less LessOrEqual Max Mean
Min Mod Mul Or PRelu Pow Sub Sum Xor
"""
REDUCING = """
ArgMax ArgMin ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin
ReduceProd ReduceSum ReduceSumSquare
"""


def versions_and_types(name, since=1):
    for schema in onnx.defs.get_all_schemas_with_history():
        if (schema.domain, schema.name) != ("", name) or schema.since_version < since:
            continue
        allowed = {c.type_param_str: c.allowed_type_strs for c in schema.type_constraints}
        for text in allowed[schema.inputs[0].type_str]:
            if text.startswith("tensor"):
                code = onnx.TensorProto.DataType.Value(text[7:-1].upper())
                yield schema.since_version, onnx.helper.tensor_dtype_to_np_dtype(code)


def sample(dtype):
    if dtype.kind == "O":
        return NUMBERS.astype(str).astype(object)
    return (np.where(NUMBERS == 1, 1, -1) if "int2" in dtype.name else NUMBERS).astype(dtype)


@pytest.mark.parametrize("name", MOVERS)
def test_elements_of_every_type_are_moved(name):
    since, others, attributes, function = MOVERS[name]
    cases = list(versions_and_types(name, since))
    assert cases
    for opset, dtype in cases:
        for x in (sample(dtype), sample(dtype)[:0]):
            model, feeds = build_op(name, [x, *others(x)], opset=opset, **attributes)
            assert_gives(model, feeds, [function(x)], rtol=0, atol=0)


def reference(name, inputs):
    """The newest version's answer, with floats computed as doubles and rounded once."""
    dtype = inputs[0].dtype
    if name == "Erf":  # The evaluator rounds to float32 first, which shows in integers.
        return np.vectorize(math.erf)(inputs[0].astype(float)).astype(dtype)
    exact = dtype.kind in "iubO" and not name.startswith("ReduceLogSum")
    (y,) = run_evaluator(*build_op(name, [x if exact else x.astype(float) for x in inputs]))
    return y if y.dtype.kind == "b" or name.startswith("Arg") else y.astype(dtype)


@pytest.mark.parametrize("name", f"{UNARY} {BINARY} {REDUCING}".split())
def test_every_type_is_computed(name):
    for opset, dtype in versions_and_types(name):
        x = sample(dtype)
        inputs = [x, x[::-1]] if name in BINARY.split() else [x]
        y = reference(name, inputs)
        # The evaluator takes a few functions through float32 whatever their type.
        tolerance = {"rtol": 1e-6, "atol": 1e-6} if dtype == np.float64 else {}
        if name == "Selu" and opset == 1:
            tolerance = {"rtol": 1e-3}  # Its constants had five digits.
        attributes = {"axis": -1} if name == "Hardmax" else {}
        assert_gives(*build_op(name, inputs, opset=opset, **attributes), [y], **tolerance)
        if name not in REDUCING.split():
            assert_gives(*build_op(name, [x[:0] for x in inputs], opset=opset), [y[:0]])
