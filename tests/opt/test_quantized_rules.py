"""The rules for quantised graphs: their patterns, their near misses, and the answers."""

import ml_dtypes
import numpy as np
import pytest
from running import optimised_graph
from support.graphs import REFERENCE, assert_close, build, f32, i64, noise, op, run
from support.quantized import assert_within_a_step, integers, scales
from support.tuned import tuned_answers

FEEDS = {
    "x": integers(6, 6),
    "other": integers(6, 6, seed=1),
    "image": integers(1, 6, 6, 6),
    "real": noise(6, 6),
    "long": noise(3, 40),
    "picks": i64([5, 0]),
    "fed": f32(0.11),
}
CONSTANTS = {
    "s": scales(),
    "t": f32(0.11),
    "minus": -scales(),
    "z": np.array(7, np.uint8),
    "signed": np.array(7, np.int8),
    "each": scales(6),
    "column": scales(6, 1),
    "planes": scales(1, 6, 1, 1),
    "w": integers(6, 6, dtype=np.int8),
    "k": integers(6, 6, 1, 1, dtype=np.int8),
    "b": integers(6, dtype=np.int8).astype(np.int32),
    "nibbles": integers(40, 5, dtype=ml_dtypes.int4),
    "unsigned": integers(40, 5, dtype=ml_dtypes.uint4),
    "offsets": integers(3, 5, dtype=ml_dtypes.int4),
    "blocks": scales(3, 5),
    "fine": scales(5, 5),
}


def dq(inputs, output, **attributes):
    return op("DequantizeLinear", inputs, output, **attributes)


def q(inputs, output="y", **attributes):
    return op("QuantizeLinear", inputs, output, **attributes)


X, IMAGE, OTHER = dq("x s z", "xf"), dq("image s z", "xf"), dq("other t", "of")
PRODUCT = [X, dq("w each", "wf"), op("MatMul", "xf wf", "p")]
DYNAMIC = [
    op("DynamicQuantizeLinear", "real", "bytes step zero"),
    op("MatMulInteger", "bytes w zero", "sums"),
    op("Cast", "sums", "p", to=1),
]
CONVOLVED = [
    op("ConvInteger", "image k z", "sums"),
    op("Cast", "sums", "c", to=1),
    op("Mul", "c s", "p"),
]
POOL = op("MaxPool", "xf", "m", kernel_shape=[2, 2])

# The nodes, and the operators that are left of them.
CASES = {
    "product": (
        [
            *PRODUCT,
            dq("b each", "bf", axis=0),
            op("Add", "bf p", "a"),
            op("Relu", "a", "r"),
            q("r t"),
        ],
        "MatMulInteger",
    ),
    "gemm": (
        [X, dq("w each", "wf", axis=0), op("Gemm", "xf wf each", "y", transB=1, alpha=2.0)],
        "MatMulInteger",
    ),
    "convolution": (
        [IMAGE, dq("k each", "kf", axis=0), op("Conv", "xf kf each", "p"), q("p t signed")],
        "ConvInteger",
    ),
    "residual": ([*PRODUCT, op("Add", "p real", "y")], "MatMulInteger"),
    "dynamic": (
        [*DYNAMIC, op("Mul", "step each", "m"), op("Mul", "p m", "y")],
        "DynamicQuantizeLinear Mul MatMulInteger",
    ),
    "bias of planes": ([*CONVOLVED, op("Add", "p planes", "y")], "ConvInteger"),
    "addend along the width": ([*CONVOLVED, op("Add", "p each", "y")], "ConvInteger Add"),
    "scales along the depth": (
        [X, dq("w each", "wf", axis=0), op("MatMul", "xf wf", "y")],
        "DequantizeLinear MatMul",
    ),
    "input with many scales": (
        [dq("x each", "xf"), dq("w s", "wf"), op("MatMul", "xf wf", "y")],
        "DequantizeLinear MatMul",
    ),
    "scale for each row": ([*PRODUCT, op("Mul", "p column", "y")], "MatMulInteger Mul"),
    "scale after the bias": (
        [*PRODUCT, op("Add", "p each", "a"), op("Mul", "a t", "y")],
        "MatMulInteger Mul",
    ),
    "bias after the activation": (
        [*PRODUCT, op("Relu", "p", "r"), op("Add", "r each", "y")],
        "MatMulInteger Add",
    ),
    "two activations": (
        [*PRODUCT, op("Tanh", "p", "r"), op("Sigmoid", "r", "y")],
        "MatMulInteger Sigmoid",
    ),
    "product used twice": ([*PRODUCT, op("Add", "p p", "y")], "MatMulInteger Add"),
    "output with many scales": ([*PRODUCT, q("p each")], "MatMulInteger QuantizeLinear"),
    "sum of bytes": (
        [X, OTHER, op("Add", "xf of", "a"), op("Relu", "a", "r"), q("r t z")],
        "Requantize",
    ),
    "sum with floats": (
        [X, op("Add", "xf real", "a"), q("a t z")],
        "DequantizeLinear Add QuantizeLinear",
    ),
    "pooled bytes": ([IMAGE, POOL, q("m s z")], "MaxPool"),
    "pooled to another scale": (
        [IMAGE, POOL, q("m t z")],
        "DequantizeLinear MaxPool QuantizeLinear",
    ),
    "pooled with a negative scale": (
        [dq("image minus z", "xf"), POOL, q("m minus z")],
        "DequantizeLinear MaxPool QuantizeLinear",
    ),
    "view of bytes": ([X, op("Transpose", "xf", "v"), q("v s z")], "Transpose"),
    "gated bytes": (
        [
            X,
            op("Sigmoid", "xf", "g"),
            q("g s signed", "gq"),
            dq("gq s signed", "gf"),
            op("Mul", "xf gf", "m"),
            q("m t z"),
        ],
        "LookUp",
    ),
    "scale known only when running": ([X, op("Relu", "xf", "r"), q("r fed z")], "Requantize"),
    "another zero point": ([X, q("xf s")], "LookUp"),
    "another type": ([X, q("xf s signed")], "LookUp"),
    "joined bytes": (
        [X, OTHER, op("Concat", "xf of", "c", axis=1), q("c s z")],
        "LookUp Concat",
    ),
    "table": ([dq("w s signed", "wf"), op("Gather", "wf picks", "y")], "Gather DequantizeLinear"),
    "blocks": (
        [dq("nibbles blocks offsets", "wf", axis=0, block_size=16), op("MatMul", "long wf", "y")],
        "MatMulNBits",
    ),
    "signed blocks": (
        [dq("nibbles blocks", "wf", axis=0, block_size=16), op("MatMul", "long wf", "y")],
        "MatMulNBits",
    ),
    "unsigned blocks": (
        [dq("unsigned blocks", "wf", axis=0, block_size=16), op("MatMul", "long wf", "y")],
        "MatMulNBits",
    ),
    "short blocks": (
        [dq("nibbles fine", "wf", axis=0, block_size=8), op("MatMul", "long wf", "y")],
        "MatMul",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_what_is_left_gives_the_same_answer(name, tmp_path):
    nodes, left = CASES[name]
    model = build(nodes, FEEDS, ["y"], CONSTANTS)
    assert [node.op_type for node in optimised_graph(model, tmp_path).node] == left.split()
    (expected,) = run(model, FEEDS, **REFERENCE)
    for kernels in ("reference", "tuned"):
        assert_within_a_step(run(model, FEEDS, kernels=kernels)[0], expected)


@pytest.mark.parametrize("activation", ["Identity", "Relu", "Gelu"])
@pytest.mark.parametrize(
    ("rows", "residual_rows"),
    [((2, 43), (2, 43)), ((1, 8), (3, 8)), ((2, 1), (2, 13)), ((3, 200), (1, 1)), ((1, 7), (0, 7))],
)
def test_a_residual_may_broadcast_with_the_rows_of_a_product(
    rows, residual_rows, activation, tmp_path
):
    constants = {"s": f32(0.01), "w": integers(20, 150, dtype=np.int8)}
    nodes = [
        op("DequantizeLinear", "x s", "xf"),
        op("DequantizeLinear", "w s", "wf"),
        op("MatMul", "xf wf", "p"),
        op("Add", "p residual", "a"),
        op(activation, "a", "y"),
    ]
    feeds = {"x": integers(*rows, 20, dtype=np.uint8), "residual": noise(*residual_rows, 150)}
    shapes = {"x": ["a", "b", 20], "residual": ["c", "d", 150]}
    model = build(nodes, feeds, ["y"], constants, shapes=shapes)
    assert [node.op_type for node in optimised_graph(model, tmp_path).node] == ["MatMulInteger"]
    expected = run(model, feeds, **REFERENCE)
    fused_reference = run(model, feeds, kernels="reference")
    for outputs in [fused_reference, *tuned_answers(model, feeds)]:
        assert_close(outputs, expected, rtol=1e-5, atol=1e-5)
