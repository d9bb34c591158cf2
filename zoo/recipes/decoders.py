"""Decoder-only language models with a key-value cache."""

import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
import transformers
from huggingface_hub import snapshot_download
from optimum.exporters.onnx import main_export

from zoo.cache import DEFAULT_CASE, Cases
from zoo.decoding import PAST, PRESENT, first_step, next_step
from zoo.recipes.exporting import Axes, export
from zoo.recipes.samples import PASSAGE

CACHED_TOKENS = 256


def from_optimum(target: Path, repository: str) -> Cases:
    """By the TorchScript exporter, which needs Optimum's patches to trace the causal mask."""
    main_export(repository, target.parent, task="text-generation-with-past", do_validation=False)
    return _cases(target, repository)


def from_dynamo(target: Path, repository: str) -> Cases:
    model = transformers.AutoModelForCausalLM.from_pretrained(repository, dtype=torch.float32)
    heads, head_size = _cache_shape(model.config)
    layers = range(model.config.num_hidden_layers)
    cache = [f"{layer}.{part}" for layer in layers for part in ("key", "value")]
    tokens = {0: "batch", 1: "length"}
    inputs: Axes = {
        "input_ids": tokens,
        "attention_mask": {0: "batch", 1: "total"},
        "position_ids": tokens,
    }
    inputs |= {f"{PAST}.{name}": {0: "batch", 2: "past"} for name in cache}
    outputs = {"logits": tokens} | {f"{PRESENT}.{name}": {0: "batch", 2: "total"} for name in cache}
    example = {
        "input_ids": np.ones((2, 3), np.int64),
        "attention_mask": np.ones((2, 8), np.int64),
        "position_ids": np.tile(np.arange(5, 8), (2, 1)),
    } | {f"{PAST}.{name}": np.zeros((2, heads, 5, head_size), np.float32) for name in cache}
    export(target, "dynamo", model, example, inputs=inputs, outputs=outputs, call=_decode)
    return _cases(target, repository)


def from_genai(target: Path, repository: str, precision: str) -> Cases:
    """As onnxruntime-genai builds it, with GroupQueryAttention and other fused nodes."""
    builder = [sys.executable, "-m", "onnxruntime_genai.models.builder"]
    places = ["-i", snapshot_download(repository), "-o", str(target.parent)]
    scratch = ["-c", str(target.parent.parent / "scratch")]
    options = ["-p", precision, "-e", "cpu", "--extra_options", "hf_token=false"]
    subprocess.run([*builder, *places, *scratch, *options], check=True)
    return _cases(target, repository)


def _decode(model: Any, tokens: Any, mask: Any, positions: Any, *past: Any) -> tuple[Any, ...]:
    cache = transformers.DynamicCache()
    for keys, values in zip(past[::2], past[1::2], strict=True):
        # Set directly: `update` would put a concatenation with an empty tensor into the graph.
        layer = transformers.DynamicLayer()
        layer.lazy_initialization(keys)
        layer.keys, layer.values = keys, values
        cache.layers.append(layer)
    result = model(tokens, attention_mask=mask, position_ids=positions, past_key_values=cache)
    return (result.logits, *(part for layer in cache.layers for part in (layer.keys, layer.values)))


def _cache_shape(config: Any) -> tuple[int, int]:
    heads = getattr(config, "num_key_value_heads", config.num_attention_heads)
    return heads, config.hidden_size // config.num_attention_heads


def _cases(model: Path, repository: str) -> Cases:
    """One step after a long real prompt, and short prompts on an empty cache."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(repository)
    tokens = tokenizer([PASSAGE], return_tensors="np")["input_ids"]
    shape = _cache_shape(transformers.AutoConfig.from_pretrained(repository))
    session = onnxruntime.InferenceSession(model)
    outputs = session.run(None, first_step(session, tokens[:, :CACHED_TOKENS], *shape))
    return {
        DEFAULT_CASE: next_step(session, outputs, tokens[:, CACHED_TOKENS : CACHED_TOKENS + 1]),
        "prompt": first_step(session, tokens[:, :21], *shape),
        "batch2-prompt": first_step(session, tokens[:, :14].reshape(2, 7), *shape),
    }
