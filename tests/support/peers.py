"""Comparing one operator with a peer, however much of its shapes the model declares."""

from functools import partial

import numpy as np
import pytest

from .graphs import assert_gives, build_op, f32, run_onnxruntime

PEER_OPSET = 22
VENDOR = "com.microsoft"


def seeds(count):
    """Runs a test that many times, each with its own seeded generator `random`."""
    return pytest.mark.parametrize("random", range(count), indirect=True)


def pick(random, *choices):
    return choices[random.integers(len(choices))]


def sizes(random, low, high, count):
    """A list of integers, each from low to high inclusive."""
    return random.integers(low, high + 1, count).tolist()


def normal(random, *shape, dtype=np.float32):
    return np.asarray(random.standard_normal(shape)).astype(dtype)


def forget_sizes(model):
    for declared in model.graph.input:
        for dim in declared.type.tensor_type.shape.dim:
            dim.Clear()


def forget_ranks(model):
    for declared in model.graph.input:
        declared.type.tensor_type.ClearField("shape")


def build_for_peer(op_type, inputs, output_count=1, **arguments):
    """Like build_op, with a default opset that ONNX Runtime knows."""
    model, feeds = build_op(op_type, inputs, output_count, **arguments)
    for imported in model.opset_import:
        if imported.domain == "" and "opset" not in arguments:
            imported.version = PEER_OPSET
    return model, feeds


def agree(
    op_type,
    inputs,
    output_count=1,
    *,
    peer=run_onnxruntime,
    tolerance=None,
    vaguer=(forget_sizes, forget_ranks),
    **arguments,
):
    """Sard gives the peer's answer with fixed shapes, and again after each step of `vaguer`.

    The peer is a function like run_onnxruntime, or the list of expected outputs.
    """
    model, feeds = build_for_peer(op_type, inputs, output_count, **arguments)
    expected = peer(model, feeds) if callable(peer) else peer
    assert_gives(model, feeds, expected, rtol=tolerance, atol=tolerance)
    for forget in vaguer:
        forget(model)
        assert_gives(model, feeds, expected, rtol=tolerance, atol=tolerance)


# ONNX Runtime's own operators tell their layouts apart by rank.
agree_vendor = partial(agree, domain=VENDOR, vaguer=[forget_sizes])


def i32(values):
    return np.array(values, np.int32)


def rotation_tables(half):
    angles = np.arange(32)[:, None] * 0.7 ** np.arange(half)
    return [f32(np.cos(angles)), f32(np.sin(angles))]
