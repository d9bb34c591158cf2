"""Architectures from transformers, at small sizes and with random weights."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from zoo.cache import DEFAULT_CASE, Cases
from zoo.recipes.exporting import export
from zoo.recipes.samples import photographs
from zoo.recipes.text import TOKENS

_VOCABULARY = 4000
_SIZES = {
    "hidden_size": 384,
    "num_hidden_layers": 4,
    "num_attention_heads": 6,
    "intermediate_size": 1536,
}
# What some architectures need besides, or call by other names.
_OTHER_SIZES: dict[str, dict[str, Any]] = {
    "distilbert": {"hidden_dim": 1536},
    "modernbert": {"reference_compile": False},
    "qwen2": {"num_key_value_heads": 2},
}


def text(target: Path, exporter: str, architecture: str) -> Cases:
    model = _model(architecture, vocab_size=_VOCABULARY, pad_token_id=0, use_cache=False)
    tokens = np.random.default_rng(0).integers(5, _VOCABULARY, (3, 128))
    lengths = np.array([[23], [17], [9]])
    cases = {
        DEFAULT_CASE: {"input_ids": tokens[:1], "attention_mask": np.ones_like(tokens[:1])},
        "batch3-padded": {
            "input_ids": tokens[:, :23],
            "attention_mask": (np.arange(23) < lengths).astype(np.int64),
        },
    }
    export(
        target,
        exporter,
        model,
        cases["batch3-padded"],
        inputs=dict.fromkeys(cases[DEFAULT_CASE], TOKENS),
        outputs={"states": TOKENS},
        call=lambda model, tokens, mask: model(tokens, attention_mask=mask)[0],
    )
    return cases


def speech(target: Path, exporter: str, architecture: str) -> Cases:
    """Encodes two seconds of sound."""
    return _for_one_input(target, exporter, _model(architecture), _noise(2, 32000))


def vocoder(target: Path, exporter: str) -> Cases:
    torch.manual_seed(0)
    model = transformers.SpeechT5HifiGan(transformers.SpeechT5HifiGanConfig(initializer_range=0.03))
    return _for_one_input(target, exporter, model, _noise(2, 40, 80))


def vision(target: Path, exporter: str, head: str, architecture: str) -> Cases:
    torch.manual_seed(0)
    sizes = _SIZES | {"image_size": (320, 320)} if architecture == "yolos" else {}
    config = transformers.AutoConfig.for_model(architecture, **sizes)
    model = getattr(transformers, f"AutoModelFor{head}").from_config(config)
    return _for_one_input(target, exporter, model, photographs(2, 320, 320))


def _model(architecture: str, **options: Any) -> Any:
    torch.manual_seed(0)
    sizes = _SIZES | _OTHER_SIZES.get(architecture, {}) | options
    return transformers.AutoModel.from_config(
        transformers.AutoConfig.for_model(architecture, **sizes)
    )


def _noise(*shape: int) -> Any:
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def _for_one_input(target: Path, exporter: str, model: Any, pair: Any) -> Cases:
    def first_output(model: Any, batch: torch.Tensor) -> Any:
        result = model(batch)
        return result if isinstance(result, torch.Tensor) else result[0]

    cases = {DEFAULT_CASE: {"input": pair[:1]}, "batch2": {"input": pair}}
    inputs, outputs = {"input": {0: "batch"}}, {"output": {0: "batch"}}
    export(
        target, exporter, model, cases["batch2"], inputs=inputs, outputs=outputs, call=first_output
    )
    return cases
