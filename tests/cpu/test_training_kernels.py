"""The tuned kernels of a training step against the reference ones."""

import numpy as np
import pytest
from support.graphs import REFERENCE, assert_close, build_op, i64, noise, refuse_op, run
from support.tuned import tuned_answers

SARD = {"domain": "ai.sard"}
SEED = i64([2**40 + 7])
LOWEST = np.finfo(np.float32).min


def compare(op_type, inputs, output_count=1, **attributes):
    """Returns the reference kernel's answers."""
    model, feeds = build_op(op_type, inputs, output_count, **attributes)
    expected = run(model, feeds, **REFERENCE)
    for answers in tuned_answers(model, feeds):
        for answer, wanted in zip(answers, expected, strict=True):
            largest = np.abs(wanted[np.isfinite(wanted)]).max(initial=1)
            assert_close(answer, wanted, rtol=0, atol=1e-5 * float(largest))
    return expected


@pytest.mark.parametrize("transpose_b", [0, 1])
def test_a_product_of_many_rows_with_weights_that_come_at_run_time(transpose_b):
    weights = noise(530, 550, seed=1)
    weights = np.ascontiguousarray(weights.T) if transpose_b else weights
    compare("MatMul", [noise(2, 100, 530), weights], transpose_b=transpose_b, **SARD)


@pytest.mark.parametrize("shape", [[], [5], [3, 64], [2, 300, 131]])
def test_dropout_masks(shape):
    compare("DropoutMask", [SEED, i64(shape)], ratio=0.3, stream=4, **SARD)


def masks(batch, queries, keys):
    padding = np.arange(keys) < np.maximum(keys - 19 * np.arange(batch), 1).reshape(-1, 1, 1, 1)
    lower = np.tri(queries, keys, -1, dtype=bool)  # The first query sees nothing.
    return {
        "none": None,
        "padding": padding,
        "triangle": lower,
        "added": np.where(padding, noise(batch, 1, queries, keys), LOWEST),
        "by query": noise(queries, 1),
    }


@pytest.mark.parametrize("mask", masks(1, 1, 1))
@pytest.mark.parametrize(
    ("batch", "queries", "keys", "heads", "key_heads", "depth", "width", "causal", "dropout"),
    [
        (1, 1, 1, 1, 1, 1, 1, 0, 0.0),
        (2, 53, 53, 4, 2, 16, 16, 1, 0.25),
        (2, 7, 540, 2, 1, 5, 19, 0, 0.1),
        (3, 101, 40, 1, 1, 70, 3, 1, 0.0),
    ],
)
def test_attention(mask, batch, queries, keys, heads, key_heads, depth, width, causal, dropout):
    factors = [
        noise(batch, queries, heads, depth),
        noise(batch, keys, key_heads, depth, seed=1),
        noise(batch, keys, key_heads, width, seed=2),
    ]
    extras = [masks(batch, queries, keys)[mask], SEED]
    attributes = {"scale": depth**-0.5, "causal": causal, "dropout": dropout, "stream": 2} | SARD
    y, log_sum = compare("TrainingAttention", [*factors, *extras], 2, **attributes)
    dy = noise(*y.shape, seed=3)
    compare("AttentionGradient", [dy, *factors, y, log_sum, *extras], 3, **attributes)


@pytest.mark.parametrize("shape", [(3,), (2, 3, 37), (1100, 40)])
@pytest.mark.parametrize("centred", [0, 1])
@pytest.mark.parametrize("has_extras", [False, True])
def test_normalization_gradient(shape, centred, has_extras):
    inputs = [noise(*shape), noise(*shape, seed=1) + 2]
    extras = [noise(shape[-1], seed=2), noise(*shape, seed=3)] if has_extras else []
    outputs = 3 if has_extras else 1
    compare(
        "NormalizationGradient", inputs + extras, outputs, epsilon=0.01, centred=centred, **SARD
    )


@pytest.mark.parametrize("classes", [1, 13, 5003])
def test_cross_entropy(classes):
    logits, labels = 5 * noise(40, classes), i64(np.arange(40) * 131 % classes)
    labels[::7] = -100
    logits[1, labels[1] + 1 :] = -np.inf
    _, log_sum = compare("CrossEntropy", [logits, labels], 2, **SARD)
    compare("CrossEntropyGradient", [noise(40), logits, labels, log_sum], **SARD)
    refuse_op("CrossEntropy", [logits, labels + classes], "out of range", 2, **SARD)


@pytest.mark.parametrize("reduction", ["none", "add"])
def test_rows_scattered_along_one_axis(reduction):
    rows = i64([[[4], [0], [-1]], [[2], [1], [4 if reduction == "add" else 3]]])
    compare("ScatterND", [noise(6, 3, 11), rows, noise(2, 3, 3, 11, seed=1)], reduction=reduction)
