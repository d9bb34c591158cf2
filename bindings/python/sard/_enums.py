"""The base of the enumerations that stand for ONNX Runtime's."""

from enum import IntEnum


class NamedInteger(IntEnum):
    """Prints as its name, as ONNX Runtime's do. An IntEnum would print its number."""

    def __str__(self) -> str:
        return f"{type(self).__name__}.{self.name}"

    def __format__(self, specification: str) -> str:
        return format(str(self), specification)
