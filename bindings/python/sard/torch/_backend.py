"""The torch.compile back end: from Dynamo's graph, through AOTAutograd, to programs."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._dynamo.backends.common import aot_autograd
from torch._functorch import config
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch.fx import GraphModule, Node
from torch.utils._python_dispatch import is_traceable_wrapper_subclass
from torch.utils.checkpoint import CheckpointPolicy

from . import _fused, _lower_arithmetic, _lower_movement, _patterns  # noqa: F401
from ._backward import compile_backward, leave_unused_gradients_out
from ._decompositions import DECOMPOSITIONS
from ._operators import operators
from ._program import Program, compile_graph
from ._report import GraphReport, note_use

aten = torch.ops.aten

_SUBSTITUTES: dict[Any, Callable[..., Any]] = {
    aten.conv2d.default: _fused.conv2d,
    aten.cross_entropy_loss.default: _fused.cross_entropy,
    aten.dropout.default: _fused.dropout,
    aten.layer_norm.default: _fused.layer_norm,
    aten.rms_norm.default: _fused.rms_norm,
    aten.scaled_dot_product_attention.default: _fused.attention,
}

_AUTOGRAD_SETTINGS = {
    "backward_pass_autocast": "off",  # As in a script that calls backward() outside autocast.
    "donated_buffer": False,  # Saved tensors are never overwritten, so retain_graph works.
    "recompute_views": True,  # Whole tensors are saved, since an engine cannot return a view.
}

_INLINED_OPERATORS = "autograd_function_apply", "tag_activation_checkpoint"


@contextlib.contextmanager
def _substituted(target: Any, substitute: Callable[..., Any]) -> Iterator[None]:
    """Changes how a composite operator is traced. Eager calls never consult this table.

    At this level autocast has been applied, and calls from within torch.nn are seen too.
    """
    key = torch._C.DispatchKey.CompositeImplicitAutograd
    previous = target.py_kernels.get(key)
    original = previous or functools.partial(target._op_dk, key)

    def kernel(*arguments: Any, **keywords: Any) -> Any:
        result = substitute(*arguments, **keywords)
        return original(*arguments, **keywords) if result is NotImplemented else result

    target.py_kernels[key] = kernel
    target._dispatch_cache.clear()
    try:
        yield
    finally:
        if previous:
            target.py_kernels[key] = previous
        else:
            del target.py_kernels[key]
        target._dispatch_cache.clear()


def _has_closed_subgraph(node: Node) -> bool:
    """Whether it is a branch or a loop, say, whose body can use no seed from outside."""
    is_higher = isinstance(node.target, torch._ops.HigherOrderOperator)
    return is_higher and node.target.name() not in _INLINED_OPERATORS


def _draw_seeds_first(module: GraphModule, inputs: Sequence[Any]) -> None:
    """Without a seed, dropout is left to PyTorch."""
    devices = dict.fromkeys(x.device for x in inputs if isinstance(x, Tensor))
    graphs = (part.graph for part in module.modules() if isinstance(part, GraphModule))
    if any(_has_closed_subgraph(node) for graph in graphs for node in graph.nodes):
        devices.clear()
    first = next(node for node in module.graph.nodes if node.op != "placeholder")
    with module.graph.inserting_before(first):
        module.graph.call_function(_fused.draw_seeds, tuple(devices))


def _seeds_in(module: GraphModule) -> list[Node]:
    return list(module.graph.find_nodes(op="call_function", target=operators.draw_seed.default))


def _partition(joint: GraphModule, *arguments: Any, **keywords: Any) -> Any:
    """Chooses what the forward pass saves. A seed that was drawn again would give other masks."""
    for seed in _seeds_in(joint):
        seed.meta["recompute"] = CheckpointPolicy.MUST_SAVE
    forward, backward = min_cut_rematerialization_partition(joint, *arguments, **keywords)
    if _seeds_in(backward):
        raise RuntimeError(
            "the backward pass needs dropout's seed, but an activation_memory_budget of 0 lets"
            " nothing be saved; give a small positive one"
        )
    return forward, backward


def _boxed(program: Program) -> Program:
    """Marks a program as taking a list, as AOTAutograd wants it."""
    marked = functools.partial(program)
    marked.__dict__["_boxed_call"] = True
    return marked


def _compile(
    module: GraphModule, inputs: Sequence[Any], substitutes: dict[Any, Callable[..., Any]]
) -> tuple[Callable[..., Any], list[GraphReport]]:
    reports: list[GraphReport] = []

    def compile_pass(kind: str, traced: GraphModule, _: object) -> Program:
        reports.append(report := GraphReport(kind))
        if kind == "backward":
            return _boxed(compile_backward(traced, report))
        return _boxed(compile_graph(traced, traced.graph, report))

    with contextlib.ExitStack() as stack:
        stack.enter_context(config.patch(_AUTOGRAD_SETTINGS))
        for target, substitute in substitutes.items():
            stack.enter_context(_substituted(target, substitute))
        compiled = aot_autograd(
            fw_compiler=functools.partial(compile_pass, "forward"),
            bw_compiler=functools.partial(compile_pass, "backward"),
            inference_compiler=functools.partial(compile_pass, "inference"),
            partition_fn=_partition,
            decompositions=DECOMPOSITIONS,
        )(module, inputs)
    return compiled, reports


def backend(module: GraphModule, example_inputs: Sequence[Any], **settings: object) -> Any:
    """Compiles a graph for torch.compile."""
    if settings:
        raise ValueError(f"the sard back end takes no mode or options, but was given {settings}")
    _draw_seeds_first(module, example_inputs)
    _patterns.rewrite(module)
    module.recompile()
    try:
        compiled, reports = _compile(module, example_inputs, _SUBSTITUTES)
    except (RuntimeError, ValueError) as failure:
        # A fused operator's result may lie otherwise in memory than the model relies on.
        if "view" not in str(failure).partition("\n")[0]:
            raise
        compiled, reports = _compile(module, example_inputs, {})
    # A tensor subclass takes its gradient apart, so that must exist.
    is_plain = not any(map(is_traceable_wrapper_subclass, example_inputs))

    def run(*inputs: Any) -> Any:
        outputs = compiled(*inputs)
        if is_plain:
            leave_unused_gradients_out(inputs, outputs)
        note_use(reports)
        return outputs

    return run
