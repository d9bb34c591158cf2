"""Sard behind the interface of `onnx.backend`, which ONNX's test suite drives.

The module itself is the back end: `onnx.backend.test.BackendTest(sard.backend)`.
"""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from ._options import RunOptions, SessionOptions
from ._providers import get_available_providers
from ._session import InferenceSession

__all__ = [
    "PreparedModel",
    "is_compatible",
    "prepare",
    "run",
    "run_model",
    "run_node",
    "supports_device",
]

_PROVIDERS = {"CPU": "CPUExecutionProvider", "CUDA": "CUDAExecutionProvider"}
_PROVIDERS["GPU"] = _PROVIDERS["CUDA"]


class _ModelProto(Protocol):
    def SerializeToString(self) -> bytes: ...


class PreparedModel:
    """A session that takes its inputs by position."""

    def __init__(self, session: InferenceSession) -> None:
        self.session = session

    def run(self, inputs: Any, **options: Any) -> list[Any]:
        """Takes a list in the model's order, a dict by name, or a sole input by itself.

        The options are attributes of RunOptions.
        """
        if not isinstance(inputs, Mapping):
            names = [port.name for port in self.session.get_inputs()]
            values: Sequence[Any] = inputs if isinstance(inputs, list | tuple) else [inputs]
            if len(values) != len(names):
                raise ValueError(f"{len(values)} inputs were given, expected {len(names)}: {names}")
            inputs = dict(zip(names, values, strict=True))
        run_options = RunOptions()
        _set_attributes(run_options, options)
        return list(self.session.run(None, inputs, run_options))


Model = _ModelProto | str | os.PathLike[str] | bytes | InferenceSession | PreparedModel


def _set_attributes(target: object, options: Mapping[str, Any]) -> None:
    for name, value in options.items():
        if not hasattr(target, name):
            raise TypeError(f"{name!r} is not an attribute of {type(target).__name__}")
        setattr(target, name, value)


def supports_device(device: str) -> bool:
    """Whether "CPU", "CUDA" or "CUDA:N" names a kind of device that this machine has."""
    return _PROVIDERS.get(device.partition(":")[0]) in get_available_providers()


def is_compatible(model: Model, device: str | None = None, **options: Any) -> bool:
    """Judges the device alone: `prepare` says what is wrong with a model."""
    return supports_device(device or "CPU")


def prepare(model: Model, device: str | None = None, **options: Any) -> PreparedModel:
    """Loads a model. The options are attributes of SessionOptions."""
    if isinstance(model, PreparedModel):
        return model
    if isinstance(model, InferenceSession):
        return PreparedModel(model)
    kind, _, number = (device or "CPU").partition(":")
    if not supports_device(kind):
        raise ValueError(f"the device {device!r} is not available: `sard doctor` says what is")
    session_options = SessionOptions()
    _set_attributes(session_options, options)
    source = model if isinstance(model, str | os.PathLike | bytes) else model.SerializeToString()
    provider = (_PROVIDERS[kind], {"device_id": number} if number and kind != "CPU" else {})
    return PreparedModel(InferenceSession(source, session_options, [provider]))


def run_model(model: Model, inputs: Any, device: str | None = None, **options: Any) -> list[Any]:
    """Loads a model and runs it once."""
    return prepare(model, device, **options).run(inputs)


def run_node(
    node: Any,
    inputs: Sequence[Any],
    device: str | None = None,
    outputs_info: Any = None,
    **options: Any,
) -> list[Any]:
    """Runs a NodeProto on an array for each input that it names, at `opset_version` or the newest.

    It needs the onnx package. Sard works out the outputs' types and shapes without `outputs_info`.
    """
    import numpy as np
    from onnx import defs, helper

    from ._elements import element_of

    names = [name for name in node.input if name]
    if len(inputs) != len(names):
        raise ValueError(f"{len(inputs)} inputs were given, expected {len(names)}: {names}")
    feeds = dict(zip(names, map(np.asarray, inputs), strict=True))
    graph = helper.make_graph(
        [node],
        node.op_type,
        [
            helper.make_tensor_value_info(name, element_of(x.dtype), x.shape)
            for name, x in feeds.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in node.output if name],
    )
    newest = {"": defs.onnx_opset_version(), "ai.onnx.ml": defs.onnx_ml_opset_version()}
    version = options.pop("opset_version", newest.get(node.domain, 1))
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid(node.domain, version)])
    return run_model(model, feeds, device, **options)


run = run_model  # ONNX Runtime's name for it.
