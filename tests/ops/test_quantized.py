"""Quantised operators."""

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto
from onnx.reference.ops.op_dequantize_packed import GGUF_BLOCK_SIZES, GGUF_FORMATS
from support.classical import foreign_op
from support.graphs import (
    PATHS,
    assert_agrees,
    assert_refused,
    build_op,
    check_op,
    f32,
    i64,
    noise,
    refuse_op,
    run,
    run_onnxruntime,
)
from support.quantized import assert_within_a_step, integers, nbits_operands, scales

U8, I8 = np.uint8, np.int8
SMALL_TYPES = [U8, I8, np.int16, np.uint16, ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.int2]


def vendor_op(name, inputs, outputs=1, **arguments):
    return foreign_op("com.microsoft", name, inputs, outputs, **arguments)


# ---- QuantizeLinear and DequantizeLinear ----

GRANULARITIES = [
    ((), {}),
    ((70,), {}),
    ((5,), {"axis": -1}),
    ((2, 5, 5), {"block_size": 16}),
    ((2, 70, 3), {"block_size": 2, "axis": 2}),
]


@pytest.mark.parametrize("dtype", SMALL_TYPES)
@pytest.mark.parametrize(("shape", "attributes"), GRANULARITIES)
def test_every_granularity_agrees_with_the_evaluator(dtype, shape, attributes):
    parameters = [scales(*shape), integers(*shape, dtype=dtype)]
    assert_agrees(*build_op("QuantizeLinear", [noise(2, 70, 5), *parameters], **attributes))
    x = integers(2, 70, 5, dtype=dtype)
    assert_agrees(*build_op("DequantizeLinear", [x, *parameters], **attributes))


@pytest.mark.parametrize("dtype", [U8, I8])
def test_quantize_rounds_ties_to_even_before_the_zero_point_and_saturates(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    x = f32([0.25, 0.75, 1.25, -0.25, 1e30, np.inf, -np.inf, np.nan])
    y = np.array([1, 3, 3, 1, high, high, low, low], dtype)
    check_op("QuantizeLinear", [x, f32(0.5), np.array(1, dtype)], y)


@pytest.mark.parametrize(
    ("x", "y", "scale", "zero"),
    [
        ([0, 0], [0, 0], 1, 0),
        ([], [], 1, 0),
        ([-510, -2], [0, 254], 2, 255),
        ([51, 255], [51, 255], 1, 0),
    ],
)
def test_dynamic_range_includes_zero(x, y, scale, zero):
    check_op("DynamicQuantizeLinear", [f32(x)], (np.array(y, U8), f32(scale), np.array(zero, U8)))


@pytest.mark.parametrize(
    ("inputs", "attributes", "message"),
    [
        ([scales(2)], {}, r"the scale has shape \[2\]"),
        ([scales(3), integers(2)], {}, "the zero point has shape"),
        ([scales(), integers(3)], {}, "the zero point has shape"),
        ([scales(3)], {"axis": 2}, "axis"),
        ([scales(2, 3)], {"block_size": 2}, "the scale has shape"),
        ([scales()], {"block_size": -1}, "block_size is -1"),
        ([scales(), integers()], {"output_dtype": TensorProto.INT8}, "the zero point is uint8"),
    ],
)
def test_parameters_that_do_not_fit_are_refused(inputs, attributes, message):
    refuse_op("QuantizeLinear", [noise(2, 3), *inputs], message, **attributes)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # Random bytes make infinite scales.
@pytest.mark.parametrize("name", GGUF_FORMATS)
def test_packed_formats_agree_with_the_evaluator_exactly(name):
    elements, size = GGUF_BLOCK_SIZES[GGUF_FORMATS[name]]
    model, feeds = build_op(
        "DequantizePacked", [integers(60 * size)], format=name, shape=[30, 2 * elements]
    )
    assert_agrees(model, feeds, rtol=0, atol=0)


def test_packed_bytes_must_fill_the_shape():
    refuse_op(
        "DequantizePacked", [integers(17)], r"expected \[18\]", format="gguf:q4_0", shape=[32]
    )


# ---- Integer products ----


@pytest.mark.parametrize("a_type", [U8, I8])
@pytest.mark.parametrize("b_type", [U8, I8])
@pytest.mark.parametrize("constant", [(), (1, 3)])
def test_sums_of_extreme_products_never_saturate(a_type, b_type, constant):
    def ends(dtype):
        return np.repeat(np.array([[np.iinfo(dtype).min], [np.iinfo(dtype).max]], dtype), 300, 1)

    a, b = ends(a_type), ends(b_type).T.copy()
    y = a.astype(np.int32) @ b.astype(np.int32)
    check_op("MatMulInteger", [a, b, None, np.array(0, b_type)], y, constant=constant)


@pytest.mark.parametrize(
    ("a_shape", "a_zero_shape", "b_shape", "b_zero_shape"),
    [
        ((4, 4), (4,), (4, 4), (4,)),
        ((2, 3, 5), (2, 3, 1), (2, 5, 4), (2, 1, 4)),
        ((5,), (), (2, 5, 4), (1,)),
        ((3, 5), (1,), (5,), ()),
        ((3, 0), (), (0, 2), ()),
    ],
)
@pytest.mark.parametrize("constant", [(), (1, 3)])
def test_zero_points_lie_along_rows_and_columns(
    a_shape, a_zero_shape, b_shape, b_zero_shape, constant
):
    a, a_zero = integers(*a_shape), integers(*a_zero_shape, seed=1)
    b, b_zero = integers(*b_shape, dtype=I8), integers(*b_zero_shape, dtype=I8, seed=2)
    by_row = a_zero[:, None] if a_zero.ndim == 1 else a_zero
    y = (a.astype(np.int32) - by_row) @ (b.astype(np.int32) - b_zero)
    check_op("MatMulInteger", [a, b, a_zero, b_zero], y, constant=constant)


def test_zero_point_of_another_length_is_refused():
    refuse_op("MatMulInteger", [integers(2, 3), integers(3, 4), None, integers(3)], "zero point")


@pytest.mark.parametrize("constant", [(), (1, 3)])
def test_convolution_pads_with_the_zero_point(constant):
    inputs = [integers(2, 4, 6, 5), integers(6, 2, 3, 2), integers(seed=1), integers(seed=2)]
    window = {"group": 2, "pads": [1, 2, 0, 1], "strides": [2, 1], "dilations": [1, 2]}
    model, feeds = build_op("ConvInteger", inputs, opset=21, constant=constant, **window)
    assert_agrees(model, feeds, run_onnxruntime)


# ---- Operators that are lowered. Rounding may differ from a peer's by one step. ----


def operand(*shape, dtype=U8, channels=(), seed=0):
    zero = np.zeros(channels, I8) if dtype == I8 else integers(*channels, seed=seed + 1)
    values = integers(*shape, dtype=dtype, seed=seed)
    # Halved, since ONNX Runtime's sums saturate on some processors.
    return [values // 2 if dtype == I8 else values, scales(*channels, seed=seed), zero]


def result(scale):
    return [f32(scale), np.array(120, U8)]


BIAS = integers(4, dtype=np.int16).astype(np.int32) // 8
IMAGE = operand(2, 3, 6, 5)
MATRICES = operand(5, 7) + operand(7, 4, dtype=I8, channels=(4,))
FILTERS = operand(4, 3, 3, 3, dtype=I8, channels=(4,))
POOL = {"kernel_shape": [3, 2], "pads": [1, 0, 1, 1], "strides": [2, 1]}

LOWERED = [
    ("", "QLinearMatMul", MATRICES + result(0.1), {}),
    ("", "QLinearConv", [*IMAGE, *FILTERS, *result(0.2), BIAS], {"pads": [1] * 4}),
    (
        "com.microsoft",
        "QLinearConv",
        [*operand(1, 6, 5, 3), *FILTERS, *result(0.2)],
        {"channels_last": 1},
    ),
    ("com.microsoft", "QGemm", [*MATRICES, BIAS, *result(0.1)], {"alpha": 0.5}),
    (
        "com.microsoft",
        "QGemm",
        [*operand(7, 5), *operand(4, 7, dtype=I8, channels=(4,)), BIAS],
        {"transA": 1, "transB": 1},
    ),
    ("com.microsoft", "QLinearAdd", IMAGE + operand(3, 1, 1, seed=3) + result(0.04), {}),
    ("com.microsoft", "QLinearMul", IMAGE + operand(2, 3, 6, 5, seed=3) + result(0.04), {}),
    ("com.microsoft", "QLinearSigmoid", [*IMAGE, f32(1 / 256), None], {}),
    ("com.microsoft", "QLinearLeakyRelu", IMAGE + result(0.02), {"alpha": 0.2}),
    ("com.microsoft", "QLinearSoftmax", [*IMAGE, f32(1 / 256), np.array(0, U8)], {"opset": 13}),
    (
        "com.microsoft",
        "QLinearSoftmax",
        [*IMAGE, f32(1 / 256), np.array(0, U8)],
        {"opset": 11, "axis": 2},
    ),
    ("com.microsoft", "QLinearAveragePool", IMAGE + result(0.02), POOL),
    (
        "com.microsoft",
        "QLinearAveragePool",
        IMAGE + result(0.02),
        POOL | {"channels_last": 1, "count_include_pad": 1},
    ),
    ("com.microsoft", "QLinearGlobalAveragePool", IMAGE + result(0.02), {}),
    ("com.microsoft", "QLinearGlobalAveragePool", IMAGE + result(0.02), {"channels_last": 1}),
    (
        "com.microsoft",
        "QLinearConcat",
        result(0.02) + IMAGE + operand(2, 1, 6, 5, seed=3),
        {"axis": 1},
    ),
    (
        "com.microsoft",
        "QLinearWhere",
        [noise(6, 5) > 0, *IMAGE, *operand(5, seed=3), *result(0.02)],
        {},
    ),
    (
        "com.microsoft",
        "MatMulIntegerToFloat",
        [*(MATRICES[i] for i in (0, 3, 1, 4, 2, 5)), noise(4)],
        {},
    ),
    ("com.microsoft", "DynamicQuantizeMatMul", [noise(2, 5, 7), *MATRICES[3:], noise(4)], {}),
    (
        "com.microsoft",
        "QuantizeLinear",
        [noise(2, 3), scales(3), integers(3, dtype=np.uint16)],
        {"axis": 1},
    ),
    ("com.microsoft", "DequantizeLinear", IMAGE, {}),
]


@pytest.mark.parametrize(("domain", "name", "inputs", "attributes"), LOWERED)
@pytest.mark.parametrize("constants", [False, True])
def test_lowered_operators_agree_with_onnxruntime(domain, name, inputs, attributes, constants):
    constant = set(range(len(inputs))) - {2 if name == "QLinearConcat" else 0} if constants else ()
    passed = {key: value for key, value in attributes.items() if key != "opset"}
    model, feeds = foreign_op(domain, name, inputs, constant=constant, **passed)
    if "opset" in attributes:
        model.graph.node[0].attribute.add(name="opset", type=2, i=attributes["opset"])
    (expected,) = run_onnxruntime(model, feeds)
    for options in PATHS.values():
        assert_within_a_step(run(model, feeds, **options)[0], expected)


def test_quantized_attention_agrees_with_onnxruntime():
    x, weights = operand(2, 5, 8), operand(8, 24, dtype=I8, channels=(24,))
    mask = np.array([5, 3], np.int32)
    inputs = [x[0], weights[0], noise(24), x[1], weights[1] / 4, mask, x[2], weights[2]]
    model, feeds = vendor_op("QAttention", inputs, num_heads=2, constant=(1, 2, 4, 7))
    assert_agrees(model, feeds, run_onnxruntime, atol=1e-4)


def test_quantized_embedding_agrees_with_onnxruntime():
    tables = [
        operand(*shape, seed=i) for i, shape in enumerate([(9, 8), (4, 8), (2, 8), (8,), (8,)])
    ]
    values, factors, zeros = zip(*tables, strict=True)
    ids, segments = np.array([[3, 8, 0]], np.int32), np.array([[0, 1, 1]], np.int32)
    inputs = [ids, segments, *values, np.ones_like(ids), *factors, *zeros]
    assert_agrees(*vendor_op("QEmbedLayerNormalization", inputs, 2), run_onnxruntime, atol=1e-4)


@pytest.mark.parametrize("channels", [(2,), (2, 12)])
def test_quantized_lstm_is_the_lstm_of_its_dequantized_weights(channels):
    w, r = (operand(2, size, 12, dtype=I8, channels=channels) for size in (5, 3))
    x, bias, layer = noise(4, 2, 5), noise(2, 24), {"hidden_size": 3, "direction": "bidirectional"}
    floats = [(q * scale.reshape(2, 1, -1)).swapaxes(1, 2) for q, scale, _ in (w, r)]
    expected = run_onnxruntime(*build_op("LSTM", [x, *floats, bias], 3, opset=21, **layer))
    inputs = [x, w[0], r[0], bias, None, None, None, None, *w[1:], *r[1:]]
    check_op("DynamicQuantizeLSTM", inputs, tuple(expected), domain="com.microsoft", **layer)


# ---- Blocks ----


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("zeros", ["none", "packed", "float"])
@pytest.mark.parametrize("constant", [(), (1, 2, 3, 5)])
def test_nbits_product_is_that_of_the_decoded_weights(bits, zeros, constant):
    operands, weights, attributes = nbits_operands(70, 19, bits, 16, zeros)
    a, bias = noise(2, 3, 70), noise(19)
    check_op(
        "MatMulNBits",
        [a, *operands, None, bias],
        a @ weights + bias,
        domain="com.microsoft",
        constant=constant,
        atol=1e-4,
        **attributes,
    )


@pytest.mark.parametrize(
    ("zeros", "groups"), [("packed", None), ("none", (integers(48) % 3).astype(np.int32))]
)
def test_nbits_layout_and_group_indices_agree_with_onnxruntime(zeros, groups):
    operands, _, attributes = nbits_operands(48, 5, 4, 16, zeros)
    model, feeds = vendor_op("MatMulNBits", [noise(3, 48), *operands, groups], **attributes)
    assert_agrees(model, feeds, run_onnxruntime)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({0: noise(1, 47)}, "expected its last dimension to be K"),
        ({1: integers(5, 2, 8)}, "B has shape"),
        ({2: scales(5)}, "scales has shape"),
        ({3: integers(5)}, "zero_points has shape"),
        ({4: np.full(48, 3, np.int32)}, "g_idx holds 3"),
    ],
)
def test_nbits_operands_that_do_not_fit_are_refused(changes, message):
    operands, _, attributes = nbits_operands(48, 5, 4, 16, "packed")
    inputs = dict(enumerate([noise(1, 48), *operands, None])) | changes
    assert_refused(*vendor_op("MatMulNBits", list(inputs.values()), **attributes), message)


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("with_zeros", [False, True])
def test_gather_from_packed_bytes_agrees_with_onnxruntime(bits, with_zeros):
    zeros = [integers(7, -(-3 * bits // 8))] if with_zeros else []
    inputs = [integers(7, 6 * bits), i64([[6, -7], [2, 2]]), scales(7, 3), *zeros]
    model, feeds = vendor_op(
        "GatherBlockQuantized", inputs, bits=bits, block_size=16, constant=(0, 2, 3)
    )
    assert_agrees(model, feeds, run_onnxruntime)


@pytest.mark.parametrize(("gather_axis", "quantize_axis"), [(0, 1), (1, 0), (1, 1), (-2, 0)])
def test_gather_from_int4_along_any_axes(gather_axis, quantize_axis):
    shape = (2, 32) if quantize_axis == 0 else (32, 2)
    data, factors = integers(32, 32, dtype=ml_dtypes.int4), scales(*shape)
    zeros, picks = integers(*shape, dtype=ml_dtypes.int4), i64([31, 0, -9])
    table = (f32(data) - f32(zeros).repeat(16, quantize_axis)) * factors.repeat(16, quantize_axis)
    axes = {"gather_axis": gather_axis, "quantize_axis": quantize_axis, "block_size": 16}
    check_op(
        "GatherBlockQuantized",
        [data, picks, factors, zeros],
        table.take(picks, gather_axis),
        domain="com.microsoft",
        **axes,
    )


def test_gather_beyond_the_table_is_refused():
    inputs = [integers(7, 8), i64([7]), scales(7, 1)]
    assert_refused(
        *vendor_op("GatherBlockQuantized", inputs, block_size=16), "index 7 .* is out of range"
    )
