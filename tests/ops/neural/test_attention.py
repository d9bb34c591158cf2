"""ONNX's attention operators, and the one to which they are lowered."""

import numpy as np
import pytest
from support.graphs import check_op, f32, i64, noise, refuse_op, run_evaluator
from support.peers import agree, normal, pick, seeds, sizes


def joined(heads):
    batch, count, length, size = heads.shape
    return heads.swapaxes(1, 2).reshape(batch, length, count * size)


@seeds(60)
def test_attention_agrees_with_the_evaluator(random):
    batch, shared, group, queries, keys, depth, width = sizes(random, 1, 3, 7)
    cache = pick(random, "none", "inside", "outside")
    past = int(random.integers(3)) if cache == "inside" else 0
    inputs = [normal(random, batch, shared * group, queries, depth)]
    inputs += [normal(random, batch, shared, keys, size) for size in (depth, width)]
    attributes = {
        "is_causal": pick(random, 0, 1),
        "left_window_size": pick(random, -1, -1, 0, 1),
        "right_window_size": pick(random, -1, -1, 0, 1),
        "softcap": pick(random, 0.0, 1.5),
        "qk_matmul_output_mode": pick(random, 1, 2, 3),
    }
    if pick(random, False, True):
        inputs = [joined(heads) for heads in inputs]
        attributes |= {"q_num_heads": shared * group, "kv_num_heads": shared}
    mask = normal(random, *pick(random, (), (batch, 1), (shared * group,)), queries, past + keys)
    inputs.append(pick(random, None, mask, mask > 0))
    inputs += [
        normal(random, batch, shared, past, size) if cache == "inside" else None
        for size in (depth, width)
    ]
    inputs.append(i64(sizes(random, 0, keys, batch)) if cache == "outside" else None)
    agree("Attention", inputs, pick(random, 1, 4), peer=run_evaluator, opset=25, **attributes)


def test_scaled_attention_does_not_read_the_keys_that_it_does_not_see():
    query, key = noise(1, 1, 2), f32([[[1, 2], [np.nan, np.nan]]])
    value = f32([[[7], [np.nan]]])
    check_op(
        "ScaledAttention", [query, key, value, None, None, i64([1])], f32([[[7]]]), domain="ai.sard"
    )
    check_op("ScaledAttention", [query, key, value], f32([[[7]]]), domain="ai.sard", causal=1)
    check_op(
        "ScaledAttention", [query, key, value, None, None, i64([0])], f32([[[0]]]), domain="ai.sard"
    )


@pytest.mark.parametrize(
    "shapes",
    [
        [(3, 4), (5, 4), (5, 2), ()],
        [(2, 1, 3, 4), (3, 5, 4), (5, 2), (5,)],
        [(1, 4), (1, 4), (2, 5, 2), (3, 1, 6, 5)],
        [(2, 3, 0), (2, 5, 0), (2, 5, 2), (3, 1)],
    ],
)
def test_scaled_attention_broadcasts_like_the_separate_operators(shapes):
    query, key, value, bias = inputs = [noise(*shape, seed=i) for i, shape in enumerate(shapes)]
    powers = np.exp(query @ key.swapaxes(-1, -2) / 2 + bias)
    expected = powers / powers.sum(-1, keepdims=True) @ value
    agree("ScaledAttention", inputs, peer=[expected], domain="ai.sard", scale=0.5)


def test_attention_without_keys_gives_zeros():
    inputs = [noise(1, 2, 3, 4), noise(1, 2, 0, 4), noise(1, 2, 0, 5)]
    check_op("Attention", inputs, np.zeros((1, 2, 3, 5), np.float32))


@seeds(16)
def test_rotary_embedding_agrees_with_the_evaluator(random):
    batch, heads, length, half = sizes(random, 1, 3, 4)
    x = normal(random, batch, heads, length, 2 * half + pick(random, 0, 2))
    attributes = {"interleaved": pick(random, 0, 1), "rotary_embedding_dim": 2 * half}
    if pick(random, False, True):
        x, attributes["num_heads"] = joined(x), heads
    positions = pick(random, None, random.integers(0, 9, (batch, length)))
    shape = (batch, length, half) if positions is None else (9, half)
    inputs = [x, normal(random, *shape), normal(random, *shape), positions]
    agree("RotaryEmbedding", inputs, peer=run_evaluator, opset=23, **attributes)


@pytest.mark.parametrize(
    ("name", "shapes", "attributes", "message"),
    [
        ("Attention", [(1, 2, 4)] * 3, {}, "q_num_heads and kv_num_heads are required"),
        (
            "Attention",
            [(1, 2, 4)] * 3,
            {"q_num_heads": 3, "kv_num_heads": 1},
            "divides into 3 heads",
        ),
        ("Attention", [(1, 3, 2, 4), (1, 2, 2, 4), (1, 2, 2, 4)], {}, "multiple of the key's 2"),
        ("Attention", [(1, 1, 2, 4), (1, 1, 2, 3), (1, 1, 2, 4)], {}, r"expected \[1, \?, \?, 4\]"),
        ("Attention", [*[(1, 1, 2, 4)] * 3, (3, 2)], {}, r"mask has shape \[3, 2\]"),
        (
            "RotaryEmbedding",
            [(1, 1, 2, 4), (1, 2, 3), (1, 2, 3)],
            {},
            "3 cosines and 3 sines .* expected 2",
        ),
        ("CausalConvWithState", [(1, 2, 4), (3, 1, 2)], {}, r"expected \[2, 1, 2\]"),
        (
            "LinearAttention",
            [(1, 2, 4)] * 3,
            {"q_num_heads": 2, "kv_num_heads": 2},
            "expected the input decay",
        ),
    ],
)
def test_bad_attentions_are_refused(name, shapes, attributes, message):
    refuse_op(name, [noise(*shape) for shape in shapes], message, **attributes)


@pytest.mark.parametrize("queries", [3, 40])
def test_a_masked_row_gives_zeros_but_a_nan_stays(queries):
    query, mask = np.zeros((1, 1, queries, 2), np.float32), np.ones((queries, 2), bool)
    expected = np.full((1, 1, queries, 1), 2, np.float32)
    mask[0], expected[0, 0, 0] = False, 0
    query[0, 0, 1] = expected[0, 0, 1] = np.nan
    check_op("Attention", [query, noise(1, 1, 2, 2), f32([[[[1], [3]]]]), mask], expected)
