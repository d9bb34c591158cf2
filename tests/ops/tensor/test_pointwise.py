"""Sard's own element-wise operators, whose programs also come from files."""

import numpy as np
import pytest
from onnx import TensorProto
from support.graphs import check_op, f32, i64, noise, refuse_op, strings

FLOAT, BOOL, INT64 = TensorProto.FLOAT, TensorProto.BOOL, TensorProto.INT64


def program(*instructions):
    """Each instruction is a function, its result's type, and its operands."""
    return {
        "domain": "ai.sard",
        "functions": [name for name, *_ in instructions],
        "types": [code for _, code, *_ in instructions],
        "parameters": [0.5, 2.0] * len(instructions),
        "operands": [n for _, _, *operands in instructions for n in [*operands, 0, 0][:3]],
    }


def test_a_program_mixes_types_and_broadcasts():
    x, n = noise(3, 1, 70), i64([[1], [-2]])
    steps = [
        ("Cast", FLOAT, 1),
        ("Less", BOOL, 0, 2),
        ("Clamp", FLOAT, 0),
        ("Where", FLOAT, 3, 2, 4),
    ]
    check_op("Pointwise", [x, n], np.where(x < n, f32(n), np.clip(x, 0.5, 2)), **program(*steps))


@pytest.mark.parametrize(
    ("instruction", "message"),
    [
        (("Cube", FLOAT, 0), "unknown function 'Cube'"),
        (("Abs", 99, 0), "names no element type"),
        (("Abs", FLOAT, 3), "neither an input nor an earlier result"),
        (("Abs", FLOAT, -1), "neither an input"),
        (("Abs", FLOAT, 2**32), "neither an input"),
        (("Abs", INT64, 0), "cannot give int64"),
        (("Add", FLOAT, 0, 1), "cannot give float"),
        (("BitwiseNot", FLOAT, 0), "cannot give float"),
        (("Where", FLOAT, 0, 0, 0), "cannot give float"),
        (("Cast", FLOAT, 2), "cannot give float"),
        (("Cast", TensorProto.STRING, 0), "cannot give string"),
    ],
)
def test_a_bad_instruction_is_refused(instruction, message):
    refuse_op("Pointwise", [f32([1]), i64([1]), strings(["a"])], message, **program(instruction))


def test_a_program_of_the_wrong_size_is_refused():
    step, x = ("Abs", FLOAT, 0), f32([1])
    refuse_op("Pointwise", [x], "25 functions", **program(*[step] * 25))
    refuse_op("Pointwise", [x] * 9, "9 inputs", **program(step))
    refuse_op("Pointwise", [x], "three operands", **program(step) | {"operands": [0]})


def test_unary_takes_only_a_function_that_keeps_the_type():
    x = noise(9)
    check_op("Unary", [x], np.clip(x, 0, 1), domain="ai.sard", function="Clamp", beta=1.0)
    for function in ("Add", "IsNaN", "Not"):
        refuse_op("Unary", [x], f"the function is {function}", domain="ai.sard", function=function)
