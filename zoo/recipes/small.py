"""Small networks with random weights."""

from pathlib import Path

import numpy as np
import torch
from torch import nn

from zoo.cache import DEFAULT_CASE, Cases
from zoo.recipes.exporting import export


def perceptron(target: Path) -> Cases:
    """So small that a run measures the cost of the call."""
    torch.manual_seed(0)
    model = nn.Sequential(
        nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, 4)
    )
    rows = np.random.default_rng(0).standard_normal((37, 16), np.float32)
    cases = {DEFAULT_CASE: {"features": rows[:1]}, "batch37": {"features": rows}}
    inputs, outputs = {"features": {0: "batch"}}, {"scores": {0: "batch"}}
    export(target, "torchscript", model, cases["batch37"], inputs=inputs, outputs=outputs)
    return cases


def recurrent(target: Path, exporter: str, kind: str) -> Cases:
    torch.manual_seed(0)
    model = getattr(nn, kind)(80, 256, num_layers=2, bidirectional=True, batch_first=True)
    random = np.random.default_rng(0)
    cases = {
        DEFAULT_CASE: {"frames": random.standard_normal((1, 100, 80), np.float32)},
        "batch3": {"frames": random.standard_normal((3, 17, 80), np.float32)},
    }
    axes = {0: "batch", 1: "length"}
    export(
        target,
        exporter,
        model,
        cases["batch3"],
        inputs={"frames": axes},
        outputs={"states": axes},
        call=lambda model, frames: model(frames)[0],
    )
    return cases
