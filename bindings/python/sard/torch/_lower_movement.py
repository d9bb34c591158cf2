"""Lowerings of the operators that view, copy, join and make tensors."""

import math
from collections.abc import Sequence

import sympy
import torch

from ._builder import Builder, Operand, Value, require
from ._lowering import Role, lowers
from ._sizes import Size, size_of

aten = torch.ops.aten

# ---- Views ----


@lowers(aten.alias.default, aten.detach.default, role=Role.RESHAPE)
def _alias(builder: Builder, result: Value, x: Value) -> Value:
    return x


@lowers(
    aten.view.default,
    aten._unsafe_view.default,
    aten.unsqueeze.default,
    aten.squeeze.default,
    aten.squeeze.dim,
    aten.squeeze.dims,
    role=Role.RESHAPE,
)
def _reshape(builder: Builder, result: Value, x: Value, *_: object) -> Value:
    return x if x.shape == result.shape else builder.reshape(x, result.shape)


@lowers(aten.permute.default, role=Role.RESHAPE)
def _permute(builder: Builder, result: Value, x: Value, dims: Sequence[int]) -> Value:
    return builder.transpose(x, [axis % len(dims) for axis in dims])


@lowers(aten.expand.default, role=Role.VIEW)
def _expand(builder: Builder, result: Value, x: Value, *_: object, **__: object) -> Value:
    return x if x.shape == result.shape else builder.expand(x, result.shape)


def _position(index: Size | None, length: Size) -> Size:
    """Counts an index from the start of an axis, and keeps it from lying before that."""
    if index is None:
        return 0
    given = sympy.sympify(index)
    require(given.is_nonnegative or given.is_negative, "an index may have either sign")
    return size_of(sympy.Max(given + length, 0) if given.is_negative else given)


@lowers(aten.slice.Tensor, role=Role.VIEW)
def _slice(
    builder: Builder,
    result: Value,
    x: Value,
    dim: int = 0,
    start: Size | None = None,
    end: Size | None = None,
    step: Size = 1,
) -> Value:
    if x.shape == result.shape:
        return x
    limits = 0 if start is None else start, 2**63 - 1 if end is None else end, dim, step
    return builder.emit("Slice", x, *(builder.integers([limit]) for limit in limits))


@lowers(aten.select.int, role=Role.VIEW)
def _select(builder: Builder, result: Value, x: Value, dim: int, index: Size) -> Value:
    start = _position(index, x.shape[dim])
    limits = (builder.integers([limit]) for limit in (start, start + 1, dim))
    return builder.reshape(builder.emit("Slice", x, *limits), result.shape)


# ---- Copies ----


# Sard chooses the layout of all but a graph's outputs, so a copy need not be made.
@lowers(aten.clone.default, aten._to_copy.default, aten.lift_fresh_copy.default)
def _copy(builder: Builder, result: Value, x: Value, **options: object) -> Value:
    require(not options.get("pin_memory"), "it pins memory")
    return x


@lowers(aten.copy.default)
def _overwrite(builder: Builder, result: Value, _: Value, source: Value, *__: object) -> Value:
    require(isinstance(source, Value), "its source is a number")
    return builder.expand(source, result.shape)


@lowers(aten.cat.default)
def _join(builder: Builder, result: Value, parts: Sequence[Value], dim: int = 0) -> Value:
    return builder.emit("Concat", *(builder.cast(part, result.dtype) for part in parts), axis=dim)


@lowers(aten.constant_pad_nd.default)
def _pad(
    builder: Builder, result: Value, x: Value, pads: Sequence[Size], value: Operand = 0
) -> Value:
    require(all(sympy.sympify(pad).is_nonnegative for pad in pads), "it crops")
    return builder.emit(
        "Pad",
        x,
        builder.integers([*pads[::2], *pads[1::2]]),
        builder.cast(value, x.dtype),
        builder.integers([-1 - axis for axis in range(len(pads) // 2)]),
    )


def _amid_zeros(
    builder: Builder, result: Value, part: Value, dim: int, start: Size | None
) -> Value:
    before = _position(start, result.shape[dim])
    pads = builder.integers([before, result.shape[dim] - before - part.shape[dim]])
    return builder.emit("Pad", part, pads, None, builder.integers([dim]))


@lowers(aten.slice_backward.default)
def _slice_backward(
    builder: Builder,
    result: Value,
    gradient: Value,
    _: object,
    dim: int,
    start: Size,
    end: Size,
    step: Size,
) -> Value:
    require(step == 1, "it has a step")
    if gradient.shape == result.shape:
        return gradient
    return _amid_zeros(builder, result, gradient, dim, start)


@lowers(aten.select_backward.default)
def _select_backward(
    builder: Builder, result: Value, gradient: Value, _: object, dim: int, index: Size
) -> Value:
    shape = list(result.shape)
    shape[dim] = 1
    part = Value(builder.reshape(gradient, shape).name, gradient.dtype, tuple(shape))
    return _amid_zeros(builder, result, part, dim, index)


# ---- Embeddings ----


@lowers(aten.embedding.default)
def _embedding(builder: Builder, result: Value, table: Value, indices: Value, *_: object) -> Value:
    # Gather would count a negative index from the end, where PyTorch refuses it.
    negative = builder.emit("Less", indices, 0, dtype=torch.bool)
    beyond = builder.cast(table.shape[0], indices.dtype)
    checked = builder.emit("Where", negative, beyond, indices, dtype=indices.dtype)
    return builder.emit("Gather", table, checked)


@lowers(aten.embedding_dense_backward.default)
def _embedding_backward(
    builder: Builder,
    result: Value,
    gradient: Value,
    indices: Value,
    _: object,
    padding: Size,
    scale_by_frequency: bool,
) -> Value:
    require(not scale_by_frequency, "it scales by frequency")
    require(not torch.are_deterministic_algorithms_enabled(), "a GPU would add in any order")
    rows = builder.reshape(builder.cast(indices, torch.int64), [math.prod(indices.shape), 1])
    updates = builder.reshape(gradient, [math.prod(indices.shape), result.shape[1]])
    updates = builder.cast(updates, torch.float32)
    if padding != -1:
        unused = builder.emit("Equal", rows, builder.cast(padding, torch.int64), dtype=torch.bool)
        zero = builder.cast(0, torch.float32)
        updates = builder.emit("Where", unused, zero, updates, dtype=torch.float32)
    zeros = builder.expand(builder.cast(0, torch.float32), result.shape)
    return builder.emit("ScatterND", zeros, rows, updates, reduction="add")


# ---- New tensors ----


def _filled(builder: Builder, result: Value, number: Operand) -> Value:
    return builder.expand(builder.cast(number, result.dtype), result.shape)


@lowers(aten.zeros.default, aten.zeros_like.default, aten.new_zeros.default)
def lower_zeros(builder: Builder, result: Value, *_: object, **__: object) -> Value:
    return _filled(builder, result, 0)


@lowers(aten.ones.default, aten.ones_like.default, aten.new_ones.default)
def _ones(builder: Builder, result: Value, *_: object, **__: object) -> Value:
    return _filled(builder, result, 1)


@lowers(
    aten.full.default,
    aten.full_like.default,
    aten.new_full.default,
    aten.fill.Scalar,
    aten.scalar_tensor.default,
)
def _full(builder: Builder, result: Value, *arguments: Operand, **_: object) -> Value:
    return _filled(builder, result, arguments[-1])
