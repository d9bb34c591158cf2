"""Speeds up PyTorch training: `model = sard.torch.accelerate(model)`. See docs/training.md."""

import weakref
from typing import Any, TypeVar

import torch

from ._backend import backend
from ._report import Explanation, History, unattributed
from ._tracing import own_copy, tracing_settings

__all__ = ["Explanation", "accelerate", "backend", "explain"]

Model = TypeVar("Model", bound=torch.nn.Module)

_histories: weakref.WeakKeyDictionary[torch.nn.Module, History] = weakref.WeakKeyDictionary()


def _call(model: torch.nn.Module, /, *arguments: Any, **keywords: Any) -> Any:
    return model._call_impl(*arguments, **keywords)


def accelerate(model: Model) -> Model:
    """Makes the model's forward and backward passes run in Sard, and returns the model itself."""
    if not isinstance(model, torch.nn.Module):
        raise TypeError(
            f"expected a torch.nn.Module, found {type(model).__name__};"
            ' for a function, use torch.compile(function, backend="sard")'
        )
    if model in _histories:
        return model
    history = _histories[model] = History()
    compiled = torch.compile(own_copy(_call), backend=backend)

    def call(*arguments: Any, **keywords: Any) -> Any:
        if torch.compiler.is_compiling():  # The model is part of a larger one.
            return _call(model, *arguments, **keywords)
        with history.recording(), tracing_settings():
            return compiled(model, *arguments, **keywords)

    model._compiled_call_impl = call
    return model


def explain(model: torch.nn.Module | None = None) -> Explanation:
    """Lists the operators that the model has run so far, by where they ran.

    For a model that `accelerate` has not seen, or none, it tells of all that went through
    torch.compile(backend="sard").
    """
    for module in model.modules() if model is not None else ():
        if module in _histories:
            return _histories[module].explain()
    return unattributed.explain()


# An installed package has an entry point, through which Dynamo registers the back end itself.
if "sard" not in torch.compiler.list_backends(exclude_tags=()):
    torch._dynamo.register_backend(backend, name="sard")
