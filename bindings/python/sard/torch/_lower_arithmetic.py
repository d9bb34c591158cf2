"""Lowerings of element-wise operators, reductions and products."""

import functools
from collections.abc import Sequence

import torch

from ._builder import Builder, Operand, Value, require
from ._lowering import Role, lowers, working_type
from ._onnx import Attribute

aten = torch.ops.aten

# ---- One operand ----

_REAL_FUNCTIONS = {
    aten.abs.default: "Abs",
    aten.cos.default: "Cos",
    aten.erf.default: "Erf",
    aten.exp.default: "Exp",
    aten.log.default: "Log",
    aten.neg.default: "Neg",
    aten.reciprocal.default: "Reciprocal",
    aten.relu.default: "Relu",
    aten.sigmoid.default: "Sigmoid",
    aten.sin.default: "Sin",
    aten.sqrt.default: "Sqrt",
    aten.tanh.default: "Tanh",
}


def _real(builder: Builder, result: Value, x: Operand) -> Value:
    require(result.dtype.is_floating_point, "it works on integers")
    return builder.cast(x, torch.float32)


def _apply(operator: str, builder: Builder, result: Value, x: Value) -> Value:
    return builder.emit(operator, _real(builder, result, x))


@lowers(aten.rsqrt.default)
def _inverse_root(builder: Builder, result: Value, x: Value) -> Value:
    return builder.emit("Reciprocal", _apply("Sqrt", builder, result, x))


@lowers(aten.pow.Tensor_Scalar)
def _power(builder: Builder, result: Value, x: Value, exponent: Operand) -> Value:
    x = _real(builder, result, x)
    return builder.emit("Pow", x, builder.cast(exponent, x.dtype))


@lowers(aten.logical_not.default, aten.bitwise_not.default)
def _not(builder: Builder, result: Value, x: Value) -> Value:
    require(result.dtype == torch.bool, "it works on bits")
    return builder.emit("Not", builder.cast(x, torch.bool))


# ---- Activations ----


def _unary(builder: Builder, function: str, x: Value, **parameters: Attribute) -> Value:
    x = builder.cast(x, torch.float32)
    return builder.emit("ai.sard.Unary", x, dtype=None, function=function, **parameters)


def _times(builder: Builder, gradient: Value, slope: Value) -> Value:
    return builder.emit("Mul", builder.cast(gradient, torch.float32), slope)


_GELUS = {"none": "Gelu", "tanh": "GeluTanh"}


@lowers(aten.gelu.default)
def _gelu(builder: Builder, result: Value, x: Value, approximate: str = "none") -> Value:
    return _unary(builder, _GELUS[approximate], x)


@lowers(aten.gelu_backward.default)
def _gelu_backward(
    builder: Builder, result: Value, gradient: Value, x: Value, approximate: str = "none"
) -> Value:
    return _times(builder, gradient, _unary(builder, _GELUS[approximate] + "Slope", x))


@lowers(aten.silu.default)
def _silu(builder: Builder, result: Value, x: Value) -> Value:
    return _unary(builder, "Swish", x, alpha=1.0)


@lowers(aten.silu_backward.default)
def _silu_backward(builder: Builder, result: Value, gradient: Value, x: Value) -> Value:
    return _times(builder, gradient, _unary(builder, "SwishSlope", x, alpha=1.0))


@lowers(aten.sigmoid_backward.default)
def _sigmoid_backward(builder: Builder, result: Value, gradient: Value, y: Value) -> Value:
    y = _real(builder, result, y)
    rest = builder.emit("Sub", builder.cast(1, y.dtype), y)
    return _times(builder, gradient, builder.emit("Mul", y, rest))


@lowers(aten.tanh_backward.default)
def _tanh_backward(builder: Builder, result: Value, gradient: Value, y: Value) -> Value:
    y = _real(builder, result, y)
    slope = builder.emit("Sub", builder.cast(1, y.dtype), builder.emit("Mul", y, y))
    return _times(builder, gradient, slope)


@lowers(aten.threshold_backward.default)
def _threshold_backward(
    builder: Builder, result: Value, gradient: Value, x: Value, threshold: Operand
) -> Value:
    return _where(
        builder, result, _compare("LessOrEqual", builder, result, x, threshold), 0, gradient
    )


# ---- Two or three operands ----


def _operands(builder: Builder, dtype: torch.dtype, *operands: Operand) -> list[Value]:
    """A 16-bit result of 16-bit tensors is rounded once in any case, so they stay as they are."""
    require(dtype != torch.bool, "it does arithmetic on truth values")
    if not all(isinstance(x, Value) and x.dtype == dtype for x in operands):
        dtype = working_type(dtype)
    return [builder.cast(x, dtype) for x in operands]


def _combine(
    operator: str, builder: Builder, result: Value, a: Operand, b: Operand, alpha: Operand = 1
) -> Value:
    if alpha != 1:
        b = builder.emit("Mul", *_operands(builder, result.dtype, b, alpha))
    return builder.emit(operator, *_operands(builder, result.dtype, a, b))


@lowers(aten.rsub.Scalar, aten.rsub.Tensor)
def _subtract_from(
    builder: Builder, result: Value, a: Value, b: Operand, alpha: Operand = 1
) -> Value:
    return _combine("Sub", builder, result, b, a, alpha)


def _compare(operator: str, builder: Builder, result: Value, a: Value, b: Operand) -> Value:
    # The type in which PyTorch compares two others depends on ranks, and is not worth copying.
    alike = b.dtype == a.dtype if isinstance(b, Value) else not isinstance(b, float)
    require(alike or (a.dtype.is_floating_point and not isinstance(b, Value)), "it mixes types")
    require(
        a.dtype != torch.bool or (isinstance(b, Value) and operator == "Equal"), "it mixes types"
    )
    return builder.emit(operator, a, builder.cast(b, a.dtype), dtype=torch.bool)


@lowers(aten.ne.Scalar, aten.ne.Tensor)
def _differ(builder: Builder, result: Value, a: Value, b: Operand) -> Value:
    return builder.emit("Not", _compare("Equal", builder, result, a, b))


def _connect(operator: str, builder: Builder, result: Value, a: Value, b: Value) -> Value:
    require(result.dtype == torch.bool, "it works on bits")
    return builder.emit(operator, builder.cast(a, torch.bool), builder.cast(b, torch.bool))


@lowers(aten.where.self)
def _where(builder: Builder, result: Value, condition: Value, a: Operand, b: Operand) -> Value:
    choices = (builder.cast(x, result.dtype) for x in (a, b))
    return builder.emit("Where", builder.cast(condition, torch.bool), *choices, dtype=result.dtype)


@lowers(aten.masked_fill.Scalar, aten.masked_fill.Tensor)
def _masked_fill(builder: Builder, result: Value, x: Value, mask: Value, value: Operand) -> Value:
    return _where(builder, result, mask, value, x)


# ---- Reductions ----


def _reduce(
    operator: str,
    builder: Builder,
    result: Value,
    x: Value,
    dim: Sequence[int] | None = None,
    keepdim: bool = False,
    dtype: torch.dtype | None = None,
) -> Value:
    require(x.shape and result.dtype != torch.bool, "it reduces a scalar or to a truth value")
    axes = builder.integers(dim or range(len(x.shape)))
    return builder.emit(operator, builder.cast(x, result.dtype), axes, keepdims=keepdim)


def _softmax(operator: str, builder: Builder, result: Value, x: Value, dim: int, _: bool) -> Value:
    require(x.shape, "it works on a scalar")
    return builder.emit(operator, builder.cast(x, result.dtype), axis=dim)


@lowers(aten._softmax_backward_data.default)
def _softmax_backward(
    builder: Builder, result: Value, gradient: Value, y: Value, dim: int, _: object
) -> Value:
    require(y.shape, "it works on a scalar")
    y = _real(builder, result, y)
    weighted = _times(builder, gradient, y)
    total = builder.emit("ReduceSum", weighted, builder.integers([dim]))
    return builder.emit("Sub", weighted, builder.emit("Mul", y, total))


@lowers(aten._log_softmax_backward_data.default)
def _log_softmax_backward(
    builder: Builder, result: Value, gradient: Value, y: Value, dim: int, _: object
) -> Value:
    require(y.shape, "it works on a scalar")
    gradient = _real(builder, result, gradient)
    total = builder.emit("ReduceSum", gradient, builder.integers([dim]))
    share = builder.emit("Mul", _apply("Exp", builder, result, y), total)
    return builder.emit("Sub", gradient, share)


# ---- Products ----


@lowers(aten.mm.default, aten.bmm.default, role=Role.HEAVY)
def _multiply(builder: Builder, result: Value, a: Value, b: Value) -> Value:
    require(result.dtype.is_floating_point, "it works on integers")
    return builder.emit("MatMul", a, b)


@lowers(aten.addmm.default, aten.baddbmm.default, role=Role.HEAVY)
def _multiply_and_add(
    builder: Builder,
    result: Value,
    term: Value,
    a: Value,
    b: Value,
    beta: Operand = 1,
    alpha: Operand = 1,
) -> Value:
    require(result.dtype.is_floating_point, "it works on integers")
    if alpha == beta == 1 and term.shape == result.shape[-1:]:
        return builder.emit("ai.sard.MatMul", a, b, term)
    require(isinstance(beta, int | float), "a number varies")
    product = _multiply(builder, result, a, b)
    if alpha != 1:
        product = _combine("Mul", builder, result, product, alpha)
    return _combine("Add", builder, result, product, term, beta) if beta else product


def _register_tables() -> None:
    for target, operator in _REAL_FUNCTIONS.items():
        lowers(target)(functools.partial(_apply, operator))
    for function, operator, *targets in (
        (_combine, "Add", aten.add.Tensor, aten.add.Scalar),
        (_combine, "Sub", aten.sub.Tensor, aten.sub.Scalar),
        (_combine, "Mul", aten.mul.Tensor, aten.mul.Scalar),
        (_combine, "Div", aten.div.Tensor, aten.div.Scalar),
        (_combine, "Max", aten.maximum.default),
        (_combine, "Min", aten.minimum.default),
        (_compare, "Equal", aten.eq.Tensor, aten.eq.Scalar),
        (_compare, "Less", aten.lt.Tensor, aten.lt.Scalar),
        (_compare, "LessOrEqual", aten.le.Tensor, aten.le.Scalar),
        (_compare, "Greater", aten.gt.Tensor, aten.gt.Scalar),
        (_compare, "GreaterOrEqual", aten.ge.Tensor, aten.ge.Scalar),
        (_connect, "And", aten.logical_and.default, aten.bitwise_and.Tensor),
        (_connect, "Or", aten.logical_or.default, aten.bitwise_or.Tensor),
        (_reduce, "ReduceSum", aten.sum.default, aten.sum.dim_IntList),
        (_reduce, "ReduceMean", aten.mean.default, aten.mean.dim),
        (_softmax, "Softmax", aten._softmax.default),
        (_softmax, "LogSoftmax", aten._log_softmax.default),
    ):
        lowers(*targets)(functools.partial(function, operator))


_register_tables()
