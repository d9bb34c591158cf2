"""Turns what people hold (arrays in any layout, lists, scalars, dicts) into values."""

from __future__ import annotations

from collections.abc import Mapping
from numbers import Number
from typing import TYPE_CHECKING, Any

import numpy as np

from ._elements import STRING, dtype_of, element_of
from ._errors import InvalidArgument, error
from ._native import Value, element_name
from ._values import DLPACK_CUDA, Kind, OrtValue

if TYPE_CHECKING:
    from ._native import Type


def from_array(array: np.ndarray[Any, Any]) -> Value:
    """Shares the array's memory if it can, and never changes its type."""
    element = element_of(array.dtype)
    if element == STRING:
        return Value.from_strings(array.ravel().tolist(), array.shape)
    value = Value.from_array(array, element)
    if value is None:
        value = Value.from_array(np.array(array, dtype_of(element), order="C"), element)
    assert value is not None
    return value


def convert(feed: Any, declared: Type, name: str) -> Value:
    """The value for an input. The library checks its type and shape when the model runs."""
    try:
        return _convert(feed, declared)
    except (TypeError, ValueError, OverflowError) as cause:
        raise error(InvalidArgument, f"input '{name}': {cause}") from None


def _convert(feed: Any, declared: Type) -> Value:
    kind, element, _, item = declared
    if isinstance(feed, OrtValue) and (kind != Kind.OPTIONAL or feed._value.kind() == kind):
        return feed._value
    if item is None:
        return _tensor(feed, element)
    if kind == Kind.OPTIONAL:
        return Value.container(kind, () if feed is None else (_convert(feed, item),))
    if kind == Kind.MAP:
        return _map(feed, element, item[1])
    if not isinstance(feed, list | tuple):
        raise TypeError(f"expected a list for a sequence, found {type(feed).__name__}")
    return Value.container(kind, tuple(_convert(entry, item) for entry in feed))


def _map(feed: Any, key_element: int, value_element: int) -> Value:
    if isinstance(feed, list) and len(feed) == 1:  # ONNX Runtime takes a batch of one.
        feed = feed[0]
    if not isinstance(feed, Mapping):
        raise TypeError(f"expected a dict for a map, found {type(feed).__name__}")
    keys = sorted(feed)
    columns = _literal(keys, key_element), _literal([feed[key] for key in keys], value_element)
    return Value.container(Kind.MAP, columns)


def _tensor(feed: Any, element: int) -> Value:
    if isinstance(feed, np.ndarray | np.generic):
        return from_array(np.asarray(feed))
    if isinstance(feed, list | tuple | range | int | float | complex | str | bytes):
        return _literal(feed, element)
    if hasattr(feed, "__dlpack_device__") and feed.__dlpack_device__()[0] == DLPACK_CUDA:
        return OrtValue.from_dlpack(feed)._value
    if hasattr(feed, "__array__") or isinstance(feed, memoryview):
        return from_array(np.asarray(feed))
    raise TypeError(f"expected an array, a list or a scalar, found {type(feed).__name__}")


def _literal(feed: Any, element: int) -> Value:
    """Python's numbers have no width, so they take the input's type, provided that they fit."""
    if element == STRING:
        strings = np.array(feed, object)
        if any(isinstance(entry, list | tuple) for entry in strings.flat):
            raise ValueError("the rows of the list differ in length")
        return from_array(strings)
    given = np.asarray(feed)
    if not element:
        return from_array(given)
    wanted = dtype_of(element)
    if wanted.kind == "f" and given.dtype.kind == "O" and all(map(_is_float, given.flat)):
        return from_array(given.astype(wanted))
    if given.dtype.kind in "OSU" or (given.dtype.kind == "c" and wanted.kind != "c"):
        raise TypeError(f"expected numbers of type {element_name(element)}, found {feed!r:.60}")
    with np.errstate(invalid="ignore"):
        array = np.array(feed, wanted)
    if "int" in wanted.name or wanted.kind == "b":
        changed = given[array.astype(given.dtype) != given]
        if changed.size:
            raise ValueError(f"{changed[0]} is not a value of type {element_name(element)}")
    return from_array(array)


def _is_float(entry: object) -> bool:
    """None, as JSON and databases write a missing value, becomes NaN."""
    return entry is None or isinstance(entry, Number | np.bool_)
