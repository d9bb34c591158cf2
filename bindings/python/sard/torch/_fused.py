"""PyTorch's composite functions in terms of Sard's fused operators, with their derivatives.

Each public function has the arguments of the operator that it stands in for, and returns
NotImplemented for a case that it does not cover.
"""

import functools
import itertools
import math
import threading
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import Function
from torch.fx.experimental.symbolic_shapes import statically_known_true

from ._operators import operators

_FLOATS = torch.float32, torch.float16, torch.bfloat16
_WIDEST_GPU_HEAD = 256


def is_ordinary(*tensors: Tensor | None) -> bool:
    """Whether all are floats that Sard takes, on one device that it knows."""
    present = [tensor for tensor in tensors if tensor is not None]
    device = present[0].device
    return device.type in ("cpu", "cuda") and all(
        tensor.dtype in _FLOATS
        and tensor.device == device
        and tensor.layout == torch.strided
        and not tensor.is_nested
        and not hasattr(tensor, "__tensor_flatten__")
        and not torch._C._are_functorch_transforms_active()
        and statically_known_true(tensor.numel() > 0)
        for tensor in present
    )


# ---- Dropout ----


class _Seeds(threading.local):
    """The seeds of the graph that is being traced. Each use of one has a stream of its own."""

    def begin(self, *devices: torch.device) -> None:
        self.by_device = {device: operators.draw_seed(device) for device in devices}
        self.streams = itertools.count()


_seeds = _Seeds()


def draw_seeds(*devices: torch.device) -> None:
    """Comes first in a traced graph, so that a part that is computed again meets the same seed."""
    _seeds.begin(*devices)


def _can_drop(x: Tensor, ratio: float) -> bool:
    return 0 < ratio < 0.9999 and x.device in _seeds.by_device


class _Dropout(Function):
    @staticmethod
    def forward(context: Any, x: Tensor, seed: Tensor, *settings: float) -> Tensor:
        context.save_for_backward(seed)
        context.settings = settings
        return operators.dropout(x, seed, *settings)

    @staticmethod
    def backward(context: Any, dy: Tensor) -> Any:
        return operators.dropout(dy, *context.saved_tensors, *context.settings), None, None, None


def dropout(x: Tensor, ratio: float, train: bool) -> Any:
    ratio = float(ratio)
    if not train or ratio == 0:
        return x
    if not (is_ordinary(x) and x.dim() > 0 and _can_drop(x, ratio)):
        return NotImplemented
    return _Dropout.apply(x, _seeds.by_device[x.device], ratio, next(_seeds.streams))


# ---- Attention ----


class _Attention(Function):
    @staticmethod
    def forward(context: Any, *arguments: Any) -> Tensor:
        query, key, value, mask, seed, *context.settings = arguments
        y, log_sum = operators.attention(*arguments)
        context.save_for_backward(query, key, value, y, log_sum, mask, seed)
        return y

    @staticmethod
    def backward(context: Any, dy: Tensor) -> Any:
        gradients = operators.attention_backward(dy, *context.saved_tensors, *context.settings)
        return *gradients, *[None] * 6


def _are_heads(query: Tensor, key: Tensor, value: Tensor, grouped: bool) -> bool:
    return bool(
        query.dim() == key.dim() == value.dim() == 4
        and query.dtype == key.dtype == value.dtype
        and query.shape[0] == key.shape[0]
        and key.shape[:3] == value.shape[:3]
        and (query.device.type == "cpu" or max(query.shape[3], value.shape[3]) <= _WIDEST_GPU_HEAD)
        and (query.shape[1] % key.shape[1] == 0 if grouped else query.shape[1] == key.shape[1])
    )


def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    is_flat, ratio = query.dim() == key.dim() == value.dim() == 3, float(dropout_p)
    if is_flat:
        query, key, value = query[None], key[None], value[None]
    if not (is_ordinary(query, key, value) and _are_heads(query, key, value, enable_gqa)):
        return NotImplemented
    if attn_mask is not None and attn_mask.requires_grad and torch.is_grad_enabled():
        return NotImplemented
    if ratio and not _can_drop(query, ratio):
        return NotImplemented
    seed, stream = (_seeds.by_device[query.device], next(_seeds.streams)) if ratio else (None, 0)
    scale = 1 / math.sqrt(int(query.shape[3])) if scale is None else float(scale)
    by_token = (tensor.transpose(1, 2) for tensor in (query, key, value))
    y = _Attention.apply(*by_token, attn_mask, seed, scale, is_causal, ratio, stream)
    y = y.transpose(1, 2)
    # The caller may take a view that relies on the layout that PyTorch's own kernels give.
    if is_flat:
        return y[0].contiguous()
    return y.contiguous() if query.is_contiguous() and query.device.type == "cpu" else y


# ---- Normalisation ----


class _Normalization(Function):
    @staticmethod
    def forward(
        context: Any, x: Tensor, scale: Tensor | None, bias: Tensor | None, *settings: float
    ) -> Tensor:
        context.save_for_backward(x, scale)
        context.settings = settings
        return operators.normalization(x, scale, bias, *settings)

    @staticmethod
    def backward(context: Any, dy: Tensor) -> Any:
        gradients = operators.normalization_backward(dy, *context.saved_tensors, *context.settings)
        needed = zip(gradients, context.needs_input_grad, strict=False)
        return *(gradient if need else None for gradient, need in needed), None, None


def normalize(
    x: Tensor, scale: Tensor | None, bias: Tensor | None, epsilon: float, centred: bool
) -> Tensor:
    """Normalises the last axis, in the widest of the types."""
    present = [tensor for tensor in (x, scale, bias) if tensor is not None]
    dtype = functools.reduce(torch.promote_types, (tensor.dtype for tensor in present))
    inputs = (None if tensor is None else tensor.to(dtype) for tensor in (x, scale, bias))
    return _Normalization.apply(*inputs, float(epsilon), centred)


def _normalize_axes(
    x: Tensor, shape: Sequence[int], scale: Tensor | None, bias: Tensor | None, *settings: Any
) -> Any:
    if not is_ordinary(x, scale, bias):
        return NotImplemented
    if len(shape) == 1:
        return normalize(x, scale, bias, *settings).to(x.dtype)
    scale, bias = (None if tensor is None else tensor.flatten() for tensor in (scale, bias))
    return normalize(x.flatten(-len(shape)), scale, bias, *settings).view(x.shape).to(x.dtype)


def layer_norm(
    x: Tensor,
    shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    cudnn_enable: bool = True,
) -> Any:
    return _normalize_axes(x, shape, weight, bias, eps, True)


def rms_norm(
    x: Tensor, shape: Sequence[int], weight: Tensor | None = None, eps: float | None = None
) -> Any:
    epsilon = torch.finfo(torch.float32).eps if eps is None else eps
    return _normalize_axes(x, shape, weight, None, epsilon, False)


# ---- Cross-entropy ----


class _CrossEntropy(Function):
    @staticmethod
    def forward(context: Any, logits: Tensor, labels: Tensor, ignore_index: int) -> Tensor:
        losses, log_sum = operators.cross_entropy(logits, labels, ignore_index)
        context.save_for_backward(logits, labels, log_sum)
        context.ignore_index = ignore_index
        return losses

    @staticmethod
    def backward(context: Any, dlosses: Tensor) -> Any:
        saved = context.saved_tensors
        return operators.cross_entropy_backward(dlosses, *saved, context.ignore_index), None, None


_EACH, _MEAN, _SUM = range(3)


def wide_cross_entropy(logits: Tensor, labels: Tensor, reduction: int, ignore_index: int) -> Tensor:
    """The loss in float32, whatever the type of the logits."""
    if logits.dim() == 2:
        losses = _CrossEntropy.apply(logits, labels, ignore_index)
    else:
        rows = logits.movedim(1, -1).reshape(-1, logits.shape[1])
        losses = _CrossEntropy.apply(rows, labels.reshape(-1), ignore_index).view(labels.shape)
    if reduction == _MEAN:
        return losses.sum() / (labels != ignore_index).sum(dtype=torch.float32)
    return losses.sum() if reduction == _SUM else losses


def are_classified(logits: Tensor, labels: Tensor) -> bool:
    return is_ordinary(logits) and logits.dim() > 1 and labels.dtype == torch.int64


def cross_entropy(
    logits: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    reduction: int = _MEAN,
    ignore_index: int = -100,
    label_smoothing: float = 0.0,
) -> Any:
    if weight is not None or label_smoothing or not are_classified(logits, target):
        return NotImplemented
    loss = wide_cross_entropy(logits, target, reduction, int(ignore_index))
    return loss if torch.is_autocast_enabled(logits.device.type) else loss.to(logits.dtype)


# ---- Patch embeddings ----


def conv2d(
    image: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sequence[int] = (1, 1),
    padding: Sequence[int] = (0, 0),
    dilation: Sequence[int] = (1, 1),
    groups: int = 1,
) -> Any:
    """A convolution whose windows tile the image is a matrix product."""
    high, wide = weight.shape[2:]
    tiles = (stride[0], stride[-1]) == (high, wide) and min(high, wide) > 1
    plain = groups == 1 and not any(padding) and all(step == 1 for step in dilation)
    if not (tiles and plain and image.dim() == 4 and is_ordinary(image, weight, bias)):
        return NotImplemented
    if not (image.is_contiguous() and weight.is_contiguous()):
        return NotImplemented
    batch, channels, height, width = image.shape
    down, across = height // high, width // wide
    patches = image[:, :, : down * high, : across * wide]
    patches = patches.reshape(batch, channels, down, high, across, wide).permute(0, 2, 4, 1, 3, 5)
    embedded = torch.nn.functional.linear(patches.flatten(3), weight.flatten(1), bias)
    return embedded.permute(0, 3, 1, 2).contiguous()
