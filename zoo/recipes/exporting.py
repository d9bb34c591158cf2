"""One call for both of PyTorch's ONNX exporters."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from zoo.cache import Feeds

# For each input or output, the names of its dynamic axes.
Axes = dict[str, dict[int, str]]


class _Adapter(torch.nn.Module):
    """Gives a module the flat tensor arguments and results that an ONNX graph has."""

    def __init__(self, model: torch.nn.Module, call: Callable[..., Any]) -> None:
        super().__init__()
        self.model = model
        self.call = call

    def forward(self, *inputs: torch.Tensor) -> Any:
        return self.call(self.model, *inputs)


def export(
    target: Path,
    exporter: str,
    model: torch.nn.Module,
    example: Feeds,
    *,
    inputs: Axes,
    outputs: Axes,
    call: Callable[..., Any] = lambda model, *inputs: model(*inputs),
) -> None:
    """Exports `call(model, *inputs)`. Dynamic axes must exceed 1 in the example, or they freeze."""
    options: dict[str, Any] = {
        "torchscript": {"dynamo": False, "dynamic_axes": inputs | outputs, "opset_version": 17},
        "dynamo": {"dynamo": True, "dynamic_shapes": (tuple(inputs.values()),), "verbose": False},
    }[exporter]
    torch.onnx.export(
        _Adapter(model, call).eval(),
        tuple(torch.from_numpy(example[name]) for name in inputs),
        str(target),
        input_names=list(inputs),
        output_names=list(outputs),
        **options,
    )
