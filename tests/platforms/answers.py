"""Real models with the answers of this machine's own build, for other platforms to match."""

import functools
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from support.front import command

import sard
from zoo import MODELS, Feeds, fetch
from zoo.agreement import QUANTISED_ERROR_RATIO, check_outputs

NAMES = ["mobilenet-v2", "minilm", "minilm-int8", "lightgbm"]

_scratch = tempfile.TemporaryDirectory(prefix="sard-platforms-")


@dataclass(frozen=True)
class Sample:
    name: str
    model: Path
    engine: Path  # Saved here, in one file.
    inputs: dict[str, Path]  # As .npy files.
    feeds: Feeds
    outputs: dict[str, np.ndarray]


@functools.cache
def prepare(name):
    stored = fetch(name)
    engine = Path(_scratch.name, f"{name}.sard")
    command("compile", stored.path, "-o", engine)
    feeds = stored.feeds()
    inputs = {input_name: stored.folder / f"{input_name}.npy" for input_name in feeds}
    return Sample(name, stored.path, engine, inputs, feeds, answer(stored.path, feeds))


def answer(model, feeds):
    session = sard.InferenceSession(model)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, feeds), strict=True))


def assert_agrees(sample, outputs):
    """The outputs are arrays, in the model's order."""
    expected = list(sample.outputs.values())
    original = MODELS[sample.name].approximates
    if not original:
        check_outputs(outputs, expected, sample.name)
        return
    # A last bit can move an activation a whole step, so both are measured against fp32.
    exact = answer(fetch(original).path, sample.feeds).values()
    for theirs, ours, truth in zip(outputs, expected, exact, strict=True):
        assert theirs.shape == ours.shape
        assert np.linalg.norm(theirs - truth) <= QUANTISED_ERROR_RATIO * np.linalg.norm(
            ours - truth
        )
