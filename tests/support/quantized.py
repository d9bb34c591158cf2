"""Seeded operands for quantised operators, and comparing their results."""

import ml_dtypes
import numpy as np
from support.graphs import assert_close


def integers(*shape, dtype=np.uint8, seed=0):
    """Spread over the type's whole range."""
    info, rng = ml_dtypes.iinfo(dtype), np.random.default_rng([seed, *shape])
    return np.asarray(rng.integers(info.min, info.max + 1, shape)).astype(dtype)


def scales(*shape, seed=0):
    return np.asarray(np.random.default_rng([seed, *shape]).uniform(0.01, 0.03, shape), np.float32)


def assert_within_a_step(got, want):
    """Floats must be close. A few integers may be one off, where rounding met a near tie."""
    if want.dtype.kind == "f":
        assert_close(got, want, rtol=1e-4, atol=1e-4)
        return
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    steps = np.abs(got.astype(np.int64) - want)
    assert steps.max(initial=0) <= 1
    assert steps.sum() <= 1 + want.size // 100


def _pack(fields, bits):
    """Along the last axis, low bits first, padded to a whole byte."""
    planes = (fields[..., None] >> np.arange(bits)) & 1
    return np.packbits(planes.reshape(*fields.shape[:-1], -1), axis=-1, bitorder="little")


def nbits_operands(depth, columns, bits, block_size, zeros, scale_type=np.float32):
    """MatMulNBits's inputs 1 to 3, the [depth, columns] matrix that they mean, and its attributes.

    `zeros` is "none", "packed" or "float". The scales are floats that `scale_type` holds.
    """
    blocks = -(-depth // block_size)
    fields = integers(columns, blocks, block_size) >> (8 - bits)
    factors = scales(columns, blocks) * np.float32(2.0 ** (4 - bits))
    factors = factors.astype(scale_type).astype(np.float32)
    offsets = integers(columns, blocks, seed=1) >> (8 - bits)
    given, meant = {
        "none": (None, np.full(offsets.shape, 2 ** (bits - 1))),
        "packed": (_pack(offsets, bits), offsets),
        "float": (offsets + np.float32(0.25), offsets + 0.25),
    }[zeros]
    weights = (fields.astype(float) - meant[..., None]) * factors[..., None]
    matrix = weights.reshape(columns, -1)[:, :depth].T.astype(np.float32)
    attributes = {"K": depth, "N": columns, "bits": bits, "block_size": block_size}
    return [_pack(fields, bits), factors, given], matrix, attributes
