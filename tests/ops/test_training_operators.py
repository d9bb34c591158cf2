"""The operators of a training step: each gradient against differences of its forward operator."""

import numpy as np
import pytest
from support.front import report
from support.graphs import (
    REFERENCE,
    assert_close,
    build,
    build_op,
    f32,
    i64,
    noise,
    op,
    refuse_op,
    run,
)

SARD = {"domain": "ai.sard"}
SEED = i64([12345])


def reference(op_type, inputs, output_count=1, **attributes):
    return run(*build_op(op_type, inputs, output_count, **attributes), **REFERENCE)


def doubles(*shape, seed=0):
    return noise(*shape, dtype=np.float64, seed=seed)


def assert_are_gradients(gradients, loss, inputs, step=1e-5, tolerance=1e-6):
    for index, (gradient, x) in enumerate(zip(gradients, inputs, strict=True)):
        direction = doubles(*x.shape, seed=9)
        up, down = (
            loss(*inputs[:index], x + sign * step * direction, *inputs[index + 1 :])
            for sign in (1, -1)
        )
        assert np.sum(gradient * direction) == pytest.approx((up - down) / (2 * step), tolerance)


@pytest.mark.parametrize("function", ["Swish", "Gelu", "GeluTanh"])
def test_a_slope_is_the_derivative(function):
    def apply(x, name=function):
        return reference("Unary", [x], function=name, alpha=1.5, **SARD)[0]

    x = 3 * doubles(50)
    assert_are_gradients([apply(x, f"{function}Slope")], lambda x: apply(x).sum(), [x])


def dropout_mask(shape, seed=SEED, **attributes):
    return reference("DropoutMask", [seed, i64(shape)], **attributes, **SARD)[0]


def test_dropout_masks_repeat_and_are_otherwise_unrelated():
    kept = dropout_mask([3000, 400], ratio=0.25)
    assert_close(dropout_mask([30, 100, 400], ratio=0.25), kept.reshape(30, 100, 400))
    assert kept.mean() == pytest.approx(0.75, abs=0.005)
    for other in [
        dropout_mask([3000, 400], ratio=0.25, stream=1),
        dropout_mask([3000, 400], SEED + 1, ratio=0.25),
        np.roll(kept, 1, 0),
        np.roll(kept, 1, 1),
    ]:
        assert (kept & other).mean() == pytest.approx(0.75**2, abs=0.005)


@pytest.mark.parametrize("mask", [None, doubles(5, 7), doubles(2, 1, 1, 7) > -0.5])
@pytest.mark.parametrize(("causal", "dropout"), [(0, 0.0), (1, 0.25)])
def test_attention_and_its_gradient(mask, causal, dropout):
    factors = [doubles(2, 5, 4, 3), doubles(2, 7, 2, 3), doubles(2, 7, 2, 6)]
    attributes = {"scale": 0.5, "causal": causal, "dropout": dropout, "stream": 3} | SARD

    def attend(*factors):
        return reference("TrainingAttention", [*factors, mask, SEED], 2, **attributes)

    query, key, value = factors[0], factors[1].repeat(2, 2), factors[2].repeat(2, 2)
    powers = np.exp(0.5 * np.einsum("bshd,bthd->bhst", query, key)) * np.tri(5, 7, 7 - 7 * causal)
    if mask is not None:
        powers *= mask if mask.dtype == bool else np.exp(mask)
    weights = powers / np.maximum(powers.sum(-1, keepdims=True), 1e-300)
    weights *= dropout_mask(weights.shape, ratio=dropout, stream=3) / (1 - dropout)
    y, log_sum = attend(*factors)
    assert_close(y, np.einsum("bhst,bthe->bshe", weights, value))

    dy = doubles(*y.shape, seed=1)
    inputs = [dy, *factors, y, log_sum, mask, SEED]
    gradients = reference("AttentionGradient", inputs, 3, **attributes)
    assert_are_gradients(gradients, lambda *x: np.sum(attend(*x)[0] * dy), factors, tolerance=1e-5)


@pytest.mark.parametrize("centred", [0, 1])
def test_normalization_gradient(centred):
    x, scale, dy = doubles(2, 3, 10), doubles(10), doubles(2, 3, 10, seed=1)

    def loss(x, scale, bias):
        x = x - centred * x.mean(-1, keepdims=True)
        return np.sum((x / np.sqrt((x * x).mean(-1, keepdims=True) + 0.25) * scale + bias) * dy)

    attributes = {"epsilon": 0.25, "centred": centred} | SARD
    gradients = reference("NormalizationGradient", [dy, x, scale], 3, **attributes)
    assert_are_gradients(gradients, loss, [x, scale, doubles(10, seed=2)])


def checked_operations(model, feeds, folder):
    assert_close(run(model, feeds), run(model, feeds, **REFERENCE))
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return [step["operation"] for step in report("explain", folder / "model.onnx")["steps"]]


@pytest.mark.parametrize(
    ("addend", "outputs", "fuses"),
    [
        ((6, 10), "sum dscale", True),
        ((10,), "sum", False),
        ((6, 10), "sum dx", False),
        ((6, 10), "sum early", False),
    ],
)
def test_the_sum_after_a_normalization_gradient_is_fused(addend, outputs, fuses, tmp_path):
    nodes = [
        op("NormalizationGradient", "dy x", "dx dscale", **SARD),
        op("Neg", "dscale", "early"),
        op("Add", "addend dx", "sum"),
    ]
    feeds = {"dy": noise(6, 10), "x": noise(6, 10, seed=1), "addend": noise(*addend, seed=2)}
    model = build(nodes, feeds, outputs.split())
    assert ("NormalizationGradient+Add" in checked_operations(model, feeds, tmp_path)) == fuses


@pytest.mark.parametrize(
    ("filler", "reduction", "rows", "fuses"),
    [(0, "add", 6, True), (1, "add", 6, False), (0, "max", 6, False), (0, "add", 1, False)],
)
def test_an_embedding_gradient_is_scattered_into_its_addend(
    filler, reduction, rows, fuses, tmp_path
):
    nodes = [
        op("Expand", "filler shape", "empty"),
        op("ScatterND", "empty indices dy", "dtable", reduction=reduction),
        op("Add", "dtable addend", "sum"),
    ]
    feeds = {"indices": i64([[1], [4], [1]]), "dy": noise(3, 10), "addend": noise(rows, 10)}
    model = build(nodes, feeds, ["sum"], {"filler": f32(filler), "shape": i64([6, 10])})
    assert ("ScatterND+Add" in checked_operations(model, feeds, tmp_path)) == fuses


def test_cross_entropy_and_its_gradient():
    logits, labels, dlosses = doubles(4, 9), i64([3, -100, 0, 8]), noise(4)

    def losses_of(logits):
        return (np.log(np.exp(logits).sum(1)) - logits[range(4), labels % 9]) * (labels >= 0)

    losses, log_sum = reference("CrossEntropy", [logits, labels], 2, **SARD)
    assert_close(losses, losses_of(logits).astype(np.float32))
    gradients = reference("CrossEntropyGradient", [dlosses, logits, labels, log_sum], **SARD)
    assert_are_gradients(gradients, lambda x: losses_of(x) @ dlosses, [logits], tolerance=1e-5)


def test_bad_inputs_are_refused():
    heads = [noise(1, 2, 3, 4), noise(1, 2, 2, 4), noise(1, 2, 2, 4)]
    refuse_op("TrainingAttention", heads, "3 heads, expected a multiple", 2, **SARD)
    refuse_op("TrainingAttention", heads[:1] * 3, "needs a seed", 2, dropout=0.5, **SARD)
    refuse_op("DropoutMask", [SEED, i64([2])], "below 1", ratio=1.0, **SARD)
    refuse_op("CrossEntropy", [noise(1, 3), i64([3])], "index 3 is out of range", 2, **SARD)
