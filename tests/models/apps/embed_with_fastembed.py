"""Embeds three sentences."""

import sys
import tempfile

import numpy as np
from fastembed import TextEmbedding
from fastembed.common.model_description import ModelSource, PoolingType

NAME = "Xenova/all-MiniLM-L6-v2"

TextEmbedding.add_custom_model(
    NAME, PoolingType.MEAN, normalization=True, sources=ModelSource(hf=NAME), dim=384
)
with tempfile.TemporaryDirectory() as cache:
    embedder = TextEmbedding(NAME, cache_dir=cache)
    vectors = list(embedder.embed(["The ferry left at dawn.", "Is it raining?", "Bread rises."]))
np.savez(sys.argv[1], runtime=type(embedder.model.model).__module__, vectors=vectors)
