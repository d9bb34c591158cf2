"""Builds one ONNX graph, a node at a time."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import sympy
import torch

from . import _onnx
from ._sizes import Size

# Each type that Sard takes from PyTorch, with ONNX's number for it.
ELEMENTS = {
    torch.float32: 1,
    torch.int32: 6,
    torch.int64: 7,
    torch.bool: 9,
    torch.float16: 10,
    torch.bfloat16: 16,
}
_CONSTANT_TYPES = {torch.float32: "<f4", torch.int32: "<i4", torch.int64: "<i8", torch.bool: "?"}


class Unsupported(Exception):
    """Says why an operator is left to PyTorch."""


def require(condition: object, reason: str) -> None:
    if not condition:
        raise Unsupported(reason)


@dataclass(frozen=True)
class Value:
    """A tensor in the graph. Only one that stands for a tensor of PyTorch's knows its shape."""

    name: str
    dtype: torch.dtype
    shape: tuple[Size, ...] = ()


Operand: TypeAlias = Value | float | sympy.Expr


class Builder:
    def __init__(self) -> None:
        self.node_name = ""  # What Sard's messages call the nodes that are added next.
        # Each of these has a further input: an empty tensor of shape [0, size].
        self.sizes: dict[sympy.Expr, Value] = {}
        self._numbers = itertools.count()
        self._nodes: list[bytes] = []
        self._constants: dict[tuple[int, tuple[int, ...], bytes], str] = {}
        self._inputs: list[bytes] = []
        self._outputs: list[bytes] = []

    def model(self) -> bytes:
        constants = (_onnx.tensor(name, *content) for content, name in self._constants.items())
        sizes = (_port(carrier) for carrier in self.sizes.values())
        return _onnx.model(self._nodes, constants, [*self._inputs, *sizes], self._outputs)

    def add_input(self, name: str, dtype: torch.dtype, shape: tuple[Size, ...]) -> Value:
        value = Value(name, dtype, shape)
        self._inputs.append(_port(value))
        return value

    def add_output(self, value: Value, shape: tuple[Size, ...]) -> None:
        self._outputs.append(_port(Value(self.emit("Identity", value).name, value.dtype, shape)))

    # ---- Nodes ----

    def emit_many(
        self,
        operator: str,
        inputs: Sequence[Value | None],
        dtypes: Sequence[torch.dtype | None],
        **attributes: _onnx.Attribute,
    ) -> list[Value]:
        """Adds a node. An input or an output's type that is None leaves it out."""
        outputs = [Value(self._new_name() if dtype else "", dtype) for dtype in dtypes]
        input_names = [value.name if value else "" for value in inputs]
        output_names = [value.name for value in outputs]
        self._nodes.append(
            _onnx.node(self.node_name, operator, input_names, output_names, attributes)
        )
        return outputs

    def emit(
        self,
        operator: str,
        first: Value,
        *others: Value | float | None,
        dtype: torch.dtype | None = None,
        **attributes: _onnx.Attribute,
    ) -> Value:
        """Adds a node with one output. That, and any number, has the first input's type."""
        inputs = [
            self.cast(other, first.dtype) if isinstance(other, int | float) else other
            for other in others
        ]
        return self.emit_many(operator, [first, *inputs], [dtype or first.dtype], **attributes)[0]

    def cast(self, operand: Operand, dtype: torch.dtype) -> Value:
        if isinstance(operand, int | float):
            operand = self._constant(operand, dtype if dtype in _CONSTANT_TYPES else torch.float32)
        elif not isinstance(operand, Value):
            operand = self.emit("Squeeze", self._size(operand))
        if operand.dtype == dtype:
            return operand
        return self.emit("Cast", operand, dtype=dtype, to=ELEMENTS[dtype])

    def integers(self, items: Sequence[Size]) -> Value:
        if all(isinstance(item, int) for item in items):
            return self._constant(items, torch.int64)
        return self.emit("Concat", *map(self._size, items), axis=0)

    def reshape(self, value: Value, shape: Sequence[Size]) -> Value:
        return self.emit("Reshape", value, self.integers(shape), allowzero=1)

    def expand(self, value: Value, shape: Sequence[Size]) -> Value:
        return self.emit("Expand", value, self.integers(shape))

    def transpose(self, value: Value, order: Sequence[int]) -> Value:
        return value if list(order) == sorted(order) else self.emit("Transpose", value, perm=order)

    def _new_name(self) -> str:
        return f"{self.node_name}/{next(self._numbers)}"

    def _constant(self, content: float | Sequence[Size], dtype: torch.dtype) -> Value:
        try:
            with np.errstate(over="ignore"):
                array = np.array(content, _CONSTANT_TYPES[dtype])
        except (OverflowError, ValueError):
            raise Unsupported(f"{content} does not fit in {dtype}") from None
        key = ELEMENTS[dtype], array.shape, array.tobytes()
        return Value(self._constants.setdefault(key, f"constant/{len(self._constants)}"), dtype)

    def _size(self, size: Size) -> Value:
        """A vector of one element. Sums and products are spelt out for the optimiser to follow."""
        if isinstance(size, int | sympy.Integer):
            return self._constant([int(size)], torch.int64)
        require(isinstance(size, sympy.Expr) and size.is_integer, "a number varies")
        if (size.is_Add or size.is_Mul) and all(term.is_integer for term in size.args):
            combine = functools.partial(self.emit, "Add" if size.is_Add else "Mul")
            return functools.reduce(combine, map(self._size, size.args))
        require(size.is_nonnegative, "a number varies")
        carrier = Value(f"size/{len(self.sizes)}", torch.float32, (0, size))
        return self.emit("Shape", self.sizes.setdefault(size, carrier), dtype=torch.int64, start=1)


def _port(value: Value) -> bytes:
    shape = [size if isinstance(size, int) else str(size) for size in value.shape]
    return _onnx.port(value.name, ELEMENTS[value.dtype], shape)
