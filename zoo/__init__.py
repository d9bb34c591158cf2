"""Real models with real inputs, made on first use, for the benchmarks and the model tests."""

from zoo.cache import DEFAULT_CASE, Cases, Feeds, StoredModel, cache_folder, fetch
from zoo.catalogue import MODELS, Model

__all__ = [
    "DEFAULT_CASE",
    "MODELS",
    "Cases",
    "Feeds",
    "Model",
    "StoredModel",
    "cache_folder",
    "fetch",
]
