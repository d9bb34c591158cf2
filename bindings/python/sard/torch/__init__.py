"""Speeds up PyTorch training: `model = sard.torch.accelerate(model)`. See docs/training.md."""

import itertools
import logging
import types
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

import torch

from ._backend import backend
from ._report import Explanation, History, unattributed

__all__ = ["Explanation", "accelerate", "backend", "explain"]

Model = TypeVar("Model", bound=torch.nn.Module)

# Training and evaluation each need a few graphs, as sizes turn out to vary.
_MOST_GRAPHS = 32

_histories: weakref.WeakKeyDictionary[torch.nn.Module, History] = weakref.WeakKeyDictionary()
_model_numbers = itertools.count()


def _call(model: torch.nn.Module, /, *arguments: Any, **keywords: Any) -> Any:
    return model._call_impl(*arguments, **keywords)


def _own_copy(function: Callable[..., Any]) -> Callable[..., Any]:
    """Dynamo keeps its graphs, and counts them, by the function that it starts from."""
    code = function.__code__.replace(co_name=f"accelerated_{next(_model_numbers)}")
    return types.FunctionType(code, function.__globals__)


def _tracing_settings() -> dict[str, object]:
    config = torch._dynamo.config
    # Hugging Face adds this method to loggers. A call of it would cut the graph in two for good.
    hints = {method} if (method := getattr(logging.Logger, "warning_once", None)) else set()
    return {
        "recompile_limit": max(config.recompile_limit, _MOST_GRAPHS),
        "ignore_logging_functions": config.ignore_logging_functions | hints,
    }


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
    compiled = torch.compile(_own_copy(_call), backend=backend)

    def call(*arguments: Any, **keywords: Any) -> Any:
        if torch.compiler.is_compiling():  # The model is part of a larger one.
            return _call(model, *arguments, **keywords)
        with history.recording(), torch._dynamo.config.patch(_tracing_settings()):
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
