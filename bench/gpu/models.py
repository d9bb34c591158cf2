"""The models, as PyTorch modules and as ordinary fp32 ONNX exports of them."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torchvision
import transformers

from zoo.cache import Feeds
from zoo.decoding import PAST, PRESENT
from zoo.recipes.exporting import Axes, export

TOKENS, CACHED_TOKENS = 128, 256


@dataclass(frozen=True)
class Subject:
    module: torch.nn.Module
    call: Callable[..., Any]  # Takes the module and the inputs, and returns a tuple of tensors.
    feeds: Callable[[int], Feeds]  # For a batch size.
    inputs: Axes
    outputs: Axes
    example: Feeds
    # Turns fp16 inputs into the form that PyTorch is quickest with.
    favour: Callable[..., tuple[torch.Tensor, ...]] = lambda *inputs: inputs
    memory_format: torch.memory_format = torch.contiguous_format  # Likewise for the weights.

    def export(self, target: Path) -> None:
        names = {"inputs": self.inputs, "outputs": self.outputs}
        export(target, "dynamo", self.module, self.example, call=self.call, **names)


def _normal(*shape: int) -> Any:
    return np.random.default_rng(shape).standard_normal(shape, dtype=np.float32)


def _tokens(*shape: int) -> Any:
    return np.random.default_rng(shape).integers(1, 30000, shape)


def _images(batch: int) -> Feeds:
    return {"image": _normal(batch, 3, 224, 224)}


def _classifier(module: Any, call: Callable[..., Any], **rest: Any) -> Subject:
    axes = {0: "batch"}
    return Subject(module, call, _images, {"image": axes}, {"logits": axes}, _images(2), **rest)


def resnet50() -> Subject:
    module = torchvision.models.resnet50()
    # Statistics from one batch give the activations the sizes that a trained network's have.
    torch.optim.swa_utils.update_bn([torch.from_numpy(_images(8)["image"])], module)
    for block in module.modules():
        if isinstance(block, torchvision.models.resnet.Bottleneck):
            torch.nn.init.constant_(block.bn3.weight, 0.2)
    return _classifier(
        module,
        lambda model, image: (model(image),),
        favour=lambda image: (image.contiguous(memory_format=torch.channels_last),),
        memory_format=torch.channels_last,
    )


def vit() -> Subject:
    module = transformers.ViTForImageClassification(transformers.ViTConfig(num_labels=1000))
    return _classifier(module, lambda model, image: (model(image).logits,))


def bert() -> Subject:
    def feeds(batch: int, length: int = TOKENS) -> Feeds:
        mask = np.arange(length) < length - 1 - np.arange(batch)[:, None]
        return {"input_ids": _tokens(batch, length), "attention_mask": mask.astype(np.int64)}

    def favour(tokens: Any, mask: Any) -> tuple[Any, ...]:
        hidden = (1 - mask[:, None, None, :]).half() * torch.finfo(torch.half).min
        return tokens, hidden.expand(-1, 1, mask.shape[1], -1).contiguous()

    axes = {0: "batch", 1: "length"}
    return Subject(
        transformers.BertModel(transformers.BertConfig()),
        lambda model, tokens, mask: model(tokens, attention_mask=mask).to_tuple(),
        feeds,
        {"input_ids": axes, "attention_mask": axes},
        {"last_hidden_state": axes, "pooler_output": {0: "batch"}},
        feeds(2, 9),
        favour,
    )


def _decode(model: Any, tokens: Any, mask: Any, positions: Any, *past: Any) -> tuple[Any, ...]:
    cache = transformers.DynamicCache()
    for index, (keys, values) in enumerate(zip(past[::2], past[1::2], strict=True)):
        cache.update(keys, values, index)
        cache.layers[index].keys, cache.layers[index].values = keys, values  # Not its copies.
    result = model(tokens, attention_mask=mask, position_ids=positions, past_key_values=cache)
    return (result.logits, *(part for layer in cache.layers for part in (layer.keys, layer.values)))


CACHE = [f"{layer}.{part}" for layer in range(12) for part in ("key", "value")]


def decoding_feeds(batch: int, cached: int = CACHED_TOKENS, length: int = 1) -> Feeds:
    return {
        "input_ids": _tokens(batch, length),
        "attention_mask": np.ones((batch, cached + length), np.int64),
        "position_ids": np.tile(np.arange(cached, cached + length), (batch, 1)),
    } | {f"{PAST}.{name}": _normal(batch, 12, cached, 64) for name in CACHE}


def gpt2() -> Subject:
    axes, total = {0: "batch", 1: "length"}, {0: "batch", 1: "total"}
    return Subject(
        transformers.GPT2LMHeadModel(transformers.GPT2Config()),
        _decode,
        decoding_feeds,
        {"input_ids": axes, "attention_mask": total, "position_ids": axes}
        | {f"{PAST}.{name}": {0: "batch", 2: "past"} for name in CACHE},
        {"logits": axes} | {f"{PRESENT}.{name}": {0: "batch", 2: "total"} for name in CACHE},
        decoding_feeds(2, 5, 3),
    )


SUBJECTS = {"resnet50": resnet50, "bert": bert, "vit": vit, "gpt2": gpt2}
