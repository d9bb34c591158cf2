"""Sard's fused training operators as PyTorch sees them, with their lowerings.

src/ops/training.h defines what they compute.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from ._alone import run_alone
from ._builder import Builder, Value
from ._lowering import Role, lowers

_library = torch.library.Library("sard", "DEF")
operators = torch.ops.sard


def _define(schema: str, results: Callable[..., Any]) -> Any:
    """Declares an operator. `results` takes its arguments and makes empty tensors like its own."""
    target = getattr(operators, _library.define(schema)).default
    torch.library.register_fake(target, results, lib=_library)
    _library.impl(target, run_alone(target), "CompositeExplicitAutograd")
    return lowers(target, role=Role.HEAVY)


def _dense_like(tensor: Tensor) -> Tensor:
    return tensor.new_empty(tensor.shape)


# ---- Dropout ----

# It is not marked as random, so that a graph without dropout loses it and draws nothing.
_library.define("draw_seed(Device device) -> Tensor")


@torch.library.impl(_library, "draw_seed", "CompositeExplicitAutograd")
def _draw_seed(device: torch.device) -> Tensor:
    return torch.randint(2**63 - 1, (1,), device=device)


@torch.library.register_fake("sard::draw_seed", lib=_library)
def _(device: torch.device) -> Tensor:
    return torch.empty(1, dtype=torch.int64, device=device)


@_define(
    "dropout(Tensor x, Tensor seed, float ratio, int stream) -> Tensor",
    lambda x, *_: torch.empty_like(x),
)
def _dropout(
    builder: Builder, result: Value, x: Value, seed: Value, ratio: float, stream: int
) -> Value:
    shape = builder.integers(x.shape)
    kept = builder.emit(
        "ai.sard.DropoutMask", seed, shape, dtype=torch.bool, ratio=ratio, stream=stream
    )
    scaled = builder.emit("Mul", builder.cast(x, torch.float32), 1 / (1 - ratio))
    return builder.emit("Where", kept, scaled, builder.cast(0, scaled.dtype), dtype=scaled.dtype)


# ---- Attention ----

_ATTENTION = "Tensor? mask, Tensor? seed, float scale, bool causal, float dropout, int stream"


def _attention_results(query: Tensor, key: Tensor, value: Tensor, *_: object) -> Sequence[Tensor]:
    batch, length, heads = query.shape[:3]
    y = query.new_empty(batch, length, heads, value.shape[3])
    return y, query.new_empty(batch, heads, length, dtype=torch.float32)


def _attend(operator: str, builder: Builder, results: Sequence[Value], *arguments: Any) -> Any:
    *inputs, scale, causal, dropout, stream = arguments
    dtypes = [result.dtype for result in results]
    return builder.emit_many(
        operator, inputs, dtypes, scale=scale, causal=causal, dropout=dropout, stream=stream
    )


@_define(
    f"attention(Tensor query, Tensor key, Tensor value, {_ATTENTION}) -> (Tensor, Tensor)",
    _attention_results,
)
def _attention(*arguments: Any) -> Any:
    return _attend("ai.sard.TrainingAttention", *arguments)


@_define(
    "attention_backward(Tensor dy, Tensor query, Tensor key, Tensor value, Tensor y,"
    f" Tensor log_sum, {_ATTENTION}) -> (Tensor, Tensor, Tensor)",
    lambda dy, *inputs: tuple(map(_dense_like, inputs[:3])),
)
def _attention_backward(*arguments: Any) -> Any:
    return _attend("ai.sard.AttentionGradient", *arguments)


# ---- Normalisation ----


@_define(
    "normalization(Tensor x, Tensor? scale, Tensor? bias, float epsilon, bool centred) -> Tensor",
    lambda x, *_: _dense_like(x),
)
def _normalization(
    builder: Builder,
    result: Value,
    x: Value,
    scale: Value | None,
    bias: Value | None,
    epsilon: float,
    centred: bool,
) -> Value:
    scale = scale or builder.expand(builder.cast(1, x.dtype), x.shape[-1:])
    if centred:
        return builder.emit("LayerNormalization", x, scale, bias, epsilon=epsilon)
    return builder.emit("RMSNormalization", x, scale, epsilon=epsilon)


@_define(
    "normalization_backward(Tensor dy, Tensor x, Tensor? scale, float epsilon, bool centred)"
    " -> (Tensor, Tensor, Tensor)",
    lambda dy, x, *_: (_dense_like(x), x.new_empty(x.shape[-1]), x.new_empty(x.shape[-1])),
)
def _normalization_backward(
    builder: Builder,
    results: Sequence[Value],
    dy: Value,
    x: Value,
    scale: Value | None,
    epsilon: float,
    centred: bool,
) -> Sequence[Value]:
    return builder.emit_many(
        "ai.sard.NormalizationGradient",
        [dy, x, scale],
        [x.dtype] * 3,
        epsilon=epsilon,
        centred=centred,
    )


# ---- Cross-entropy ----


def _cross_entropy_results(logits: Tensor, *_: object) -> Sequence[Tensor]:
    losses = logits.new_empty(logits.shape[0], dtype=torch.float32)
    return losses, _dense_like(losses)


@_define(
    "cross_entropy(Tensor logits, Tensor labels, int ignore_index) -> (Tensor, Tensor)",
    _cross_entropy_results,
)
def _cross_entropy(
    builder: Builder, results: Sequence[Value], logits: Value, labels: Value, ignore_index: int
) -> Sequence[Value]:
    return builder.emit_many(
        "ai.sard.CrossEntropy", [logits, labels], [torch.float32] * 2, ignore_index=ignore_index
    )


@_define(
    "cross_entropy_backward(Tensor dlosses, Tensor logits, Tensor labels, Tensor log_sum,"
    " int ignore_index) -> Tensor",
    lambda dlosses, logits, *_: _dense_like(logits),
)
def _cross_entropy_backward(builder: Builder, result: Value, *arguments: Any) -> Value:
    *inputs, ignore_index = arguments
    return builder.emit(
        "ai.sard.CrossEntropyGradient", *inputs, dtype=result.dtype, ignore_index=ignore_index
    )
