"""Writes ONNX models: the few messages that a graph of nodes needs, without the onnx package."""

import struct
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

Attribute: TypeAlias = int | float | str | Sequence[int]

OWN_DOMAIN = "ai.sard"
_OPSETS = {"": 23, OWN_DOMAIN: 1}
_IR_VERSION = 11


def _varint(number: int) -> bytes:
    number &= (1 << 64) - 1
    encoded = bytearray()
    while number > 0x7F:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    encoded.append(number)
    return bytes(encoded)


def _field(tag: int, content: int | float | str | bytes) -> bytes:
    if isinstance(content, int):
        return _varint(tag << 3) + _varint(content)
    if isinstance(content, float):
        return _varint(tag << 3 | 5) + struct.pack("<f", content)
    encoded = content.encode() if isinstance(content, str) else content
    return _varint(tag << 3 | 2) + _varint(len(encoded)) + encoded


def _fields(tag: int, contents: Iterable[int | str | bytes]) -> bytes:
    return b"".join(_field(tag, content) for content in contents)


def _attribute(name: str, value: Attribute) -> bytes:
    if isinstance(value, float):
        kind, content = 1, _field(2, value)
    elif isinstance(value, int):
        kind, content = 2, _field(3, value)
    elif isinstance(value, str):
        kind, content = 3, _field(4, value)
    else:
        kind, content = 7, _fields(8, value)
    return _field(1, name) + content + _field(20, kind)


def node(
    name: str,
    operator: str,
    inputs: Sequence[str],
    outputs: Sequence[str],
    attributes: Mapping[str, Attribute],
) -> bytes:
    """An operator outside ONNX's own domain has its domain in front: "ai.sard.MatMul"."""
    domain, _, kind = operator.rpartition(".")
    return (
        _fields(1, inputs)
        + _fields(2, outputs)
        + _field(3, name)
        + _field(4, kind)
        + _fields(5, (_attribute(*item) for item in attributes.items()))
        + _field(7, domain)
    )


def tensor(name: str, element: int, shape: Sequence[int], data: bytes) -> bytes:
    return _fields(1, shape) + _field(2, element) + _field(8, name) + _field(9, data)


def port(name: str, element: int, shape: Sequence[int | str]) -> bytes:
    """An input or output of a graph. A size that varies is given as a name."""
    dims = _fields(1, (_field(1 if isinstance(size, int) else 2, size) for size in shape))
    return _field(1, name) + _field(2, _field(1, _field(1, element) + _field(2, dims)))


def model(
    nodes: Iterable[bytes],
    constants: Iterable[bytes],
    inputs: Iterable[bytes],
    outputs: Iterable[bytes],
) -> bytes:
    graph = _fields(1, nodes) + _field(2, "torch") + _fields(5, constants)
    graph += _fields(11, inputs) + _fields(12, outputs)
    opsets = (_field(1, domain) + _field(2, version) for domain, version in _OPSETS.items())
    return _field(1, _IR_VERSION) + _field(2, "sard.torch") + _field(7, graph) + _fields(8, opsets)
