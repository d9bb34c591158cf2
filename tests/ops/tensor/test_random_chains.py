"""Seeded random nodes and graphs: bad ones must be refused, and good ones give numpy's answer."""

import contextlib
import random

import numpy as np
import onnx
import pytest
from support.graphs import (
    ERRORS,
    REFERENCE,
    assert_close,
    build,
    build_op,
    i64,
    op,
    open_session,
    run,
)

NAMES = """
ArgMax ArgMin Bernoulli BitShift CenterCropPad Clip Compress Concat ConstantOfShape CumProd CumSum
DepthToSpace Det Div Dropout Expand EyeLike Flatten Gather GatherElements GatherND Hardmax
LogCumSumExp Mod Multinomial NonZero OneHot Pack Pad Pow Range ReduceL2 ReduceMax ReduceMean
ReduceProd Reshape ReverseSequence ScatterElements ScatterND Shape Slice SpaceToDepth Split Squeeze
TensorScatter Tile TopK Transpose Trilu Unique Unpack Unsqueeze Where
"""
INTEGERS = [0, 1, 2, -1] * 6 + [3, -2, -3, 13, 2**62, 2**63 - 1, -(2**63)]
WORDS = {
    "direction": ["LEFT", "RIGHT"],
    "mode": ["constant", "reflect", "edge", "wrap", "circular", "CRD"],
    "reduction": ["none", "add", "mean"],
}


def hostile_input(rng, type_names):
    usual = [t for t in ("int64", "float", "bool", "uint8") if f"tensor({t})" in type_names]
    dtype = np.dtype(usual[0].replace("float", "float32"))
    shape = [rng.choice([0, 1, 1, 2, 2, 3]) for _ in range(rng.choice([0, 1, 1, 1, 2, 2, 3, 4]))]
    return i64(rng.choices(INTEGERS, k=int(np.prod(shape)))).reshape(shape).astype(dtype)


def hostile_node(rng, name):
    schema = onnx.defs.get_schema(name)
    allowed = {c.type_param_str: c.allowed_type_strs for c in schema.type_constraints}
    formals = schema.inputs * (2 if name == "Concat" else 1)
    inputs = [
        None
        if formal.option.name == "Optional" and rng.random() < 0.5
        else hostile_input(rng, allowed.get(formal.type_str, [formal.type_str]))
        for formal in formals
    ]
    attributes = {}
    for key, attribute in schema.attributes.items():
        if not attribute.required and rng.random() < 0.5:
            continue
        if attribute.type.name == "INT":
            attributes[key] = rng.choice(INTEGERS)
        elif attribute.type.name == "INTS":
            attributes[key] = rng.choices(INTEGERS, k=rng.randint(1, 3))
        elif key in WORDS:
            attributes[key] = rng.choice(WORDS[key])
    constant = [i for i in range(len(inputs)) if rng.random() < 0.5]
    return build_op(
        name, inputs, 2 if name == "Split" else len(schema.outputs), constant=constant, **attributes
    )


@pytest.mark.parametrize("name", NAMES.split())
def test_any_node_is_refused_or_gives_one_answer_on_both_paths(name):
    rng = random.Random(name)
    for _ in range(120):
        model, feeds = hostile_node(rng, name)
        try:
            expected = run(model, feeds, **REFERENCE)
        except ERRORS:
            with contextlib.suppress(*ERRORS):  # The optimiser may remove a faulty node.
                run(model, feeds)
            continue
        outputs = run(model, feeds)
        if name not in ("Bernoulli", "Dropout", "Multinomial"):
            assert_close(outputs, expected, where=onnx.printer.to_text(model))


def truncated(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


ARITHMETIC = {
    "Add": lambda a, b: a + b,
    "Sub": lambda a, b: a - b,
    "Mul": lambda a, b: a * b,
    "Min": min,
    "Max": max,
    "Div": truncated,
    "Mod": lambda a, b: a % b,
}
COMPARISONS = {
    "Equal": lambda a, b: a == b,
    "Less": lambda a, b: a < b,
    "GreaterOrEqual": lambda a, b: a >= b,
}


class SizeProgram:
    """Random arithmetic on the two sizes of x, as nodes and as a Python function for each value."""

    def __init__(self, rng):
        self.rng = rng
        self.constants = {str(number): i64([number]) for number in range(-3, 9)}
        self.nodes = [op("Shape", "x", f"size{i}", start=i, end=i + 1) for i in range(2)]
        self.values = {f"size{i}": lambda sizes, i=i: sizes[i] for i in range(2)}

    def operand(self):
        if self.rng.random() < 0.7:
            return self.rng.choice(list(self.values.items()))
        return self.number(self.rng.randint(-3, 8))

    def number(self, number):
        return str(number), lambda _: number

    def add_arithmetic(self, name):
        kind, function = self.rng.choice(list(ARITHMETIC.items()))
        (a, left), (b, right) = self.operand(), self.operand()
        if kind in ("Div", "Mod"):
            b, right = self.number(self.rng.choice([-2, 1, 2, 3]))
        self.nodes.append(op(kind, f"{a} {b}", name))
        self.values[name] = lambda sizes: function(left(sizes), right(sizes))

    def add_choice(self, name):
        kind, holds = self.rng.choice(list(COMPARISONS.items()))
        (a, left), (b, right), (c, then), (d, otherwise) = (self.operand() for _ in range(4))
        self.nodes += [op(kind, f"{a} {b}", f"{name}?"), op("Where", f"{name}? {c} {d}", name)]
        self.values[name] = lambda s: then(s) if holds(left(s), right(s)) else otherwise(s)

    def add_slice_size(self, name):
        (a, start), (b, end), step = self.operand(), self.operand(), self.rng.randint(1, 3)
        self.nodes += [
            op("Slice", f"x {a} {b} 1 {step}", f"{name}:"),
            op("Shape", f"{name}:", name, start=1),
        ]
        self.values[name] = lambda s: len(range(s[1])[start(s) : end(s) : step])


@pytest.mark.parametrize("seed", range(20))
def test_what_is_proven_of_sizes_holds_for_every_input(seed):
    rng = random.Random(seed)
    for _ in range(10):
        program = SizeProgram(rng)
        steps = [program.add_arithmetic] * 2 + [program.add_choice, program.add_slice_size]
        for i in range(10):
            rng.choice(steps)(f"value{i}")
        x = {"x": np.zeros((0, 0), np.float32)}
        model = build(program.nodes, x, program.values, program.constants, shapes={"x": ["a", "b"]})
        session = open_session(model)
        for sizes in [(0, 0), (0, 1), (1, 0), (1, 1), (2, 5), (7, 3), (4, 4)]:
            outputs = session.run(None, {"x": np.zeros(sizes, np.float32)})
            assert [output.item() for output in outputs] == [
                value(sizes) for value in program.values.values()
            ]
