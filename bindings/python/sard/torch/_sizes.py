"""Sizes that may be symbolic.

Comparing a SymInt would make PyTorch guard on the answer, so sizes are plain expressions here.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import sympy
import torch
from torch.utils._sympy.printers import PythonPrinter

Size: TypeAlias = int | sympy.Expr


def size_of(number: int | torch.SymInt | sympy.Expr) -> Size:
    expression = number.node.expr if isinstance(number, torch.SymInt) else number
    return int(expression) if isinstance(expression, sympy.Integer) else expression


def sizes_of(numbers: Iterable[int | torch.SymInt]) -> tuple[Size, ...]:
    return tuple(map(size_of, numbers))


def symbols_in(sizes: Iterable[Size]) -> set[sympy.Symbol]:
    return {symbol for size in sizes if not isinstance(size, int) for symbol in size.free_symbols}


def _source(sizes: object) -> str:
    if isinstance(sizes, tuple | list):
        return f"({''.join(_source(item) + ',' for item in sizes)})"
    return str(sizes if isinstance(sizes, int) else PythonPrinter().doprint(sizes))


def calculator(sizes: object, symbols: Sequence[sympy.Symbol]) -> Callable[..., Any]:
    """A function from the symbols' values to those of a size, or of nested tuples of sizes."""
    parameters = ", ".join(map(str, symbols))
    names = {"math": math, "__name__": __name__}
    function: Callable[..., Any] = eval(f"lambda {parameters}: {_source(sizes)}", names)
    function.__name__ = function.__qualname__ = "calculate"
    return function


def _typical(number: int | torch.SymInt) -> int:
    if isinstance(number, int):
        return number
    return 2 if number.node.hint is None else int(number.node.hint)


def typical_shape(tensor: torch.Tensor) -> list[int]:
    """The shape with which the tensor was traced."""
    return list(map(_typical, tensor.shape))


def memory_order(tensor: torch.Tensor) -> list[int] | None:
    """The axes from the slowest in memory to the fastest, or None if memory is not dense.

    PyTorch traces anew for sizes of zero and one, so the answer holds for every call.
    """
    shape, strides = typical_shape(tensor), list(map(_typical, tensor.stride()))
    moving = sorted((axis for axis, size in enumerate(shape) if size > 1), key=strides.__getitem__)
    stride = 1
    for axis in moving:
        if strides[axis] != stride:
            return None
        stride *= shape[axis]
    return [moving.pop() if size > 1 else axis for axis, size in enumerate(shape)]
