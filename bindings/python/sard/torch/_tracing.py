"""How Dynamo is set up for an accelerated model, so that the rest of a script need not change."""

import contextlib
import itertools
import logging
import types
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.nn.parallel import DistributedDataParallel

# Training and evaluation each need a few graphs, as sizes turn out to vary.
_MOST_GRAPHS = 32

_copy_numbers = itertools.count()


def own_copy(function: Callable[..., Any]) -> Callable[..., Any]:
    """Dynamo keeps its graphs, and counts them, by the function that it starts from."""
    code = function.__code__.replace(co_name=f"accelerated_{next(_copy_numbers)}")
    return types.FunctionType(code, function.__globals__)


class _WithWarningOnce(set[object]):
    """Adds Hugging Face's method of loggers, a call of which would cut the graph in two for good.

    It is no true member, since PyTorch 2.11 then fails to log its settings, and says so at length.
    """

    def __contains__(self, function: object) -> bool:
        return function is getattr(logging.Logger, "warning_once", self) or function in set(self)


@contextlib.contextmanager
def _first_bucket_of_at_most(size: int) -> Iterator[None]:
    """Dynamo refuses gradient buckets that are smaller than the usual first one."""
    usual = torch.distributed._DEFAULT_FIRST_BUCKET_BYTES
    torch.distributed._DEFAULT_FIRST_BUCKET_BYTES = min(usual, size)
    try:
        yield
    finally:
        torch.distributed._DEFAULT_FIRST_BUCKET_BYTES = usual


@contextlib.contextmanager
def tracing_settings() -> Iterator[None]:
    config, parallel = torch._dynamo.config, DistributedDataParallel._get_active_ddp_module()
    with (
        config.patch(
            ignore_logging_functions=_WithWarningOnce(config.ignore_logging_functions),
            recompile_limit=max(config.recompile_limit, _MOST_GRAPHS),
            skip_nnmodule_hook_guards=False,  # Or a hook that is added later would never run,
            skip_tensor_guards_with_matching_dict_tags=False,  # and a thawed weight stay frozen.
        ),
        _first_bucket_of_at_most(parallel.bucket_bytes_cap)
        if parallel
        else contextlib.nullcontext(),
    ):
        yield
