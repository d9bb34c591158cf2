"""Recognises, in Dynamo's graph, the functions that models spell out in arithmetic.

This comes before differentiation, which would otherwise keep every intermediate value.
"""

import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.polynomial import Polynomial
from torch import Tensor
from torch.fx import GraphModule, Node
from torch.nn import functional

from . import _fused

_PUBLIC_MODULES = "_operator", "torch", "torch.nn.functional", "torch._tensor"


def _name(node: object) -> str:
    """What a node calls, whether it is written as a method, a function or an operator."""
    if not isinstance(node, Node):
        return ""
    if node.op == "call_method":
        return str(node.target)
    is_public = getattr(node.target, "__module__", None) in _PUBLIC_MODULES
    return node.target.__name__ if node.op == "call_function" and is_public else ""


def _tensor(node: object) -> Tensor | None:
    """The stand-in for a node's tensor, unless something changes that in place."""
    traced = node.meta.get("example_value") if isinstance(node, Node) else None
    return traced if isinstance(traced, Tensor) and not traced._version else None


def _is_plain(node: Node) -> bool:
    """Whether a call's result stays as it is, and no_grad does not cut it off from its operands."""
    result, sources = _tensor(node), map(_tensor, node.all_input_nodes)
    needs_gradient = any(source is not None and source.requires_grad for source in sources)
    return result is not None and result.requires_grad == needs_gradient


def _operands(node: Any, name: str) -> tuple[Any, ...]:
    """The arguments, if the node is a plain call of that name."""
    matches = name and _name(node) == name and not node.kwargs and _is_plain(node)
    return tuple(node.args) if matches else ()


def _first_operand(node: object, name: str) -> Any:
    return next(iter(_operands(node, name)), None)


def _is_number(operand: object) -> bool:
    return isinstance(operand, int | float)


def _plus_number(node: object) -> tuple[Any, float] | None:
    terms = sorted(_operands(node, "add"), key=_is_number)
    return (terms[0], terms[1]) if len(terms) == 2 and _is_number(terms[1]) else None


def _polynomial(node: Any, x: Node, depth: int = 8) -> Polynomial:
    """The node as a polynomial in x. If it is none, the result holds NaN."""
    if node is x or _is_number(node):
        return Polynomial([0, 1] if node is x else [node])
    name = _name(node)
    operands = _operands(node, name) if depth else ()
    if name == "square" and operands:
        name, operands = "pow", (*operands, 2)
    if name == "pow" and operands[1:] in ((2,), (3,)):
        return _polynomial(operands[0], x, depth - 1) ** int(operands[1])
    if name in ("add", "mul") and len(operands) == 2:
        a, b = (_polynomial(operand, x, depth - 1) for operand in operands)
        return a + b if name == "add" else a * b
    return Polynomial([math.nan])


def _is_polynomial(node: object, x: Node, *coefficients: float) -> bool:
    found = _polynomial(node, x).coef
    return len(found) == len(coefficients) and np.allclose(found, coefficients, rtol=1e-7, atol=0)


def _cast_source(node: Any) -> Any:
    """What the node converts from one float type to another, or else the node itself."""
    if _name(node) not in ("to", "float", "type_as") or not _is_plain(node):
        return node
    result, source = _tensor(node), _tensor(node.args[0])
    if result is None or source is None or not _fused.is_ordinary(result, source):
        return node
    return node.args[0]


Call = tuple[Callable[..., Tensor], tuple[Any, ...]]

# ---- GELU ----


def _gelu(x: Tensor, dtype: torch.dtype) -> Tensor:
    return functional.gelu(x, approximate="tanh").to(dtype)


def _factors(node: object, depth: int = 2) -> list[Any]:
    operands = _operands(node, "mul") if depth else ()
    return [factor for operand in operands for factor in _factors(operand, depth - 1)] or [node]


def _match_gelu(node: Node) -> Call | None:
    """0.5 * x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x ** 3))), however it is grouped."""
    factors = [factor for factor in _factors(node) if factor != 0.5]
    if len(factors) != 2 or len(_factors(node)) != 3:
        return None
    slope = math.sqrt(2 / math.pi)
    for x, gate in (factors, factors[::-1]):
        tanh, one = _plus_number(gate) or (None, 0)
        inner = _operands(tanh, "tanh")
        if one != 1 or not inner or _tensor(x) is None or not _fused.is_ordinary(_tensor(x)):
            continue
        if _is_polynomial(inner[0], x, 0, slope, 0, 0.044715 * slope):
            return _gelu, (x, node.meta["example_value"].dtype)
    return None


# ---- RMS normalisation ----


def _rms_normalize(x: Tensor, scale: Tensor | None, epsilon: float) -> Tensor:
    return _fused.normalize(x, scale, None, epsilon, False)


def _last_axis_mean_of(node: Any) -> Any:
    if _name(node) != "mean" or not _is_plain(node) or not node.args:
        return None
    settings = dict(zip(("dim", "keepdim"), node.args[1:], strict=False), **node.kwargs)
    return node.args[0] if settings == {"dim": -1, "keepdim": True} else None


def _match_rms(node: Node) -> Call | None:
    """x * rsqrt(mean(x ** 2, -1, keepdim=True) + epsilon)"""
    factors = _operands(node, "mul")
    for x, root in (factors, factors[::-1]) if len(factors) == 2 else ():
        mean, epsilon = _plus_number(_first_operand(root, "rsqrt")) or (None, 0)
        tensor = _tensor(x)
        if tensor is None or not (tensor.dtype == torch.float32 and tensor.is_contiguous()):
            continue
        if _is_polynomial(_last_axis_mean_of(mean), x, 0, 0, 1) and _fused.is_ordinary(tensor):
            return _rms_normalize, (x, None, epsilon)
    return None


def _match_rms_scale(node: Node) -> Call | None:
    """scale * rms_normalize(x.float()).to(x.dtype), with or without the conversions."""
    factors = _operands(node, "mul")
    for scale, y in (factors, factors[::-1]) if len(factors) == 2 else ():
        normalized = _cast_source(y)
        if getattr(normalized, "target", None) is not _rms_normalize or normalized.args[1]:
            continue
        x = _cast_source(normalized.args[0])
        tensors = [_tensor(item) for item in (x, y, scale)]
        if any(tensor is None for tensor in tensors) or not _fused.is_ordinary(*tensors):
            continue
        traced_x, traced_y, traced_scale = (item.meta["example_value"] for item in (x, y, scale))
        if traced_scale.shape == traced_x.shape[-1:] and traced_x.dtype == traced_y.dtype:
            return _rms_normalize, (x, scale, normalized.args[2])
    return None


# ---- Grouped heads ----

_ALL = slice(None)


def _attend_in_groups(*arguments: Any) -> Tensor:
    *others, scale = arguments
    return functional.scaled_dot_product_attention(*others, scale=scale, enable_gqa=True)


def _unrepeated(node: object) -> Any:
    """x, if the node is x[:, :, None, :, :].expand(...).reshape(...) with more heads."""
    expanded = _first_operand(node, "reshape")
    widened = _first_operand(expanded, "expand")
    x, index = _operands(widened, "getitem") or (None, None)
    if index not in ((_ALL, _ALL, None), (_ALL, _ALL, None, _ALL, _ALL)):
        return None
    source, stretched, result = map(_tensor, (x, expanded, node))
    if source is None or stretched is None or result is None or source.dim() != 4:
        return None
    batch, groups, *rest = source.shape
    repeats = stretched.shape[2]
    is_repeat = stretched.shape == (batch, groups, repeats, *rest)
    return x if is_repeat and result.shape == (batch, groups * repeats, *rest) else None


def _head_count(node: Node) -> Any:
    return node.meta["example_value"].shape[1]


def _match_grouped_heads(node: Node) -> Call | None:
    if node.target is not functional.scaled_dot_product_attention:
        return None
    given: dict[str, Any] = {"attn_mask": None, "dropout_p": 0.0, "is_causal": False, "scale": None}
    given |= dict(zip(("query", "key", "value", *given), node.args, strict=False), **node.kwargs)
    query, *repeated = (given.pop(name) for name in ("query", "key", "value"))
    key, value = map(_unrepeated, repeated)
    if given.pop("enable_gqa", False) or key is None or value is None:
        return None
    if query.meta["example_value"].dim() != 4 or _head_count(key) != _head_count(value):
        return None
    if any(_head_count(item) != _head_count(query) for item in repeated):  # It broadcasts.
        return None
    return _attend_in_groups, (query, key, value, *given.values())


# ---- Cross-entropy ----

_REDUCTIONS = "none", "mean", "sum"


def _cross_entropy(logits: Tensor, labels: Tensor, *settings: int) -> Tensor:
    return _fused.wide_cross_entropy(logits.flatten(0, -2), labels, *settings)


def _match_cross_entropy(node: Node) -> Call | None:
    """cross_entropy(logits.float().view(-1, classes), labels), which needs no float32 copy."""
    if node.target is not functional.cross_entropy:
        return None
    call = inspect.signature(functional.cross_entropy).bind(*node.args, **node.kwargs)
    call.apply_defaults()
    rows, labels, *legacy, ignore_index, reduce, reduction, smoothing = call.args
    if legacy != [None, None] or reduce is not None or smoothing or not _is_number(ignore_index):
        return None
    wide = _first_operand(rows, "view") or _first_operand(rows, "reshape") or rows
    logits = _cast_source(wide)
    matrix, source = _tensor(rows), _tensor(logits)
    if matrix is None or source is None or logits is wide or matrix.dtype != torch.float32:
        return None
    if matrix.dim() != 2 or source.dim() < 2 or matrix.shape[1] != source.shape[-1]:
        return None
    if not _fused.are_classified(matrix, labels.meta["example_value"]):
        return None
    return _cross_entropy, (logits, labels, _REDUCTIONS.index(reduction), ignore_index)


_MATCHERS = _match_gelu, _match_rms, _match_rms_scale, _match_grouped_heads, _match_cross_entropy


def rewrite(module: GraphModule) -> None:
    """What a match leaves unused is dropped after differentiation."""
    for node in module.graph.nodes:
        found = next(filter(None, (match(node) for match in _MATCHERS)), None)
        if found:
            node.op, node.kwargs = "call_function", {}
            node.target, node.args = found
