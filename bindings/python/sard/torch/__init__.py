"""Speeds up PyTorch training: `model = sard.torch.accelerate(model)`. See docs/training.md."""

from typing import Any, TypeVar

import torch

from ._backend import backend
from ._report import Explanation, History, unattributed
from ._tracing import own_copy, tracing_settings

__all__ = ["Explanation", "accelerate", "explain"]

Model = TypeVar("Model", bound=torch.nn.Module)


def _call(model: torch.nn.Module, /, *arguments: Any, **keywords: Any) -> Any:
    return model._call_impl(*arguments, **keywords)


class _AcceleratedCall:
    """Takes the place of one model's own call."""

    def __init__(self, model: torch.nn.Module) -> None:
        self.model, self.history = model, History()
        self.compiled = torch.compile(own_copy(_call), backend=backend)

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        if torch.compiler.is_compiling():  # The model is part of a larger one.
            return _call(self.model, *arguments, **keywords)
        with self.history.recording(), tracing_settings():
            return self.compiled(self.model, *arguments, **keywords)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy or a pickle gets None: some modules would pass this on, and run the original."""
        return type(None), ()


def _history_of(model: torch.nn.Module) -> History | None:
    call = model._compiled_call_impl
    return call.history if isinstance(call, _AcceleratedCall) and call.model is model else None


def accelerate(model: Model) -> Model:
    """Makes the model's forward and backward passes run in Sard, and returns the model itself."""
    if not isinstance(model, torch.nn.Module):
        raise TypeError(
            f"expected a torch.nn.Module, found {type(model).__name__};"
            ' for a function, use torch.compile(function, backend="sard")'
        )
    if _history_of(model) is None:
        model._compiled_call_impl = _AcceleratedCall(model)
    return model


def explain(model: torch.nn.Module | None = None) -> Explanation:
    """Lists the operators that the model has run so far, by where they ran.

    For a model without an accelerated part, or none, it tells of all that went through
    torch.compile(backend="sard").
    """
    modules = model.modules() if model is not None else ()
    histories = list(filter(None, map(_history_of, modules))) or [unattributed]
    return Explanation(report for history in histories for report in history.reports())


# An installed package has an entry point, through which Dynamo registers the back end itself.
if "sard" not in torch.compiler.list_backends(exclude_tags=()):
    torch._dynamo.register_backend(backend, name="sard")
