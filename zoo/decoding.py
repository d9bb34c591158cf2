"""Feeds for a decoder-only language model with a key-value cache, step by step."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from zoo.cache import Feeds

PAST, PRESENT = "past_key_values", "present"


def first_step(session: Any, tokens: NDArray[np.int64], heads: int, head_size: int) -> Feeds:
    """Feeds that read a whole prompt into an empty cache."""
    empty = np.zeros((len(tokens), heads, 0, head_size), np.float32)
    names = [argument.name for argument in session.get_inputs()]
    cache = {name: empty for name in names if name.startswith(PAST)}
    return _step(names, tokens, 0, cache)


def next_step(session: Any, outputs: list[Any], tokens: NDArray[np.int64]) -> Feeds:
    """Feeds that append `tokens` to the cache found in the last step's outputs."""
    cache = {
        argument.name.replace(PRESENT, PAST): output
        for argument, output in zip(session.get_outputs(), outputs, strict=True)
        if argument.name.startswith(PRESENT)
    }
    cached = next(iter(cache.values())).shape[2]
    return _step([argument.name for argument in session.get_inputs()], tokens, cached, cache)


def _step(names: list[str], tokens: NDArray[np.int64], cached: int, cache: Feeds) -> Feeds:
    batch, length = tokens.shape
    offered = cache | {
        "input_ids": tokens,
        "attention_mask": np.ones((batch, cached + length), np.int64),
        "position_ids": np.tile(np.arange(cached, cached + length), (batch, 1)),
    }
    return {name: offered[name] for name in names}
