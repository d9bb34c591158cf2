"""What a model says of itself."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ._values import Kind

if TYPE_CHECKING:
    from ._native import Engine, Port


class NodeArg:
    """An input or output. Each size in `shape` is a number, a name, or None."""

    def __init__(self, port: Port) -> None:
        self.name, self.type, (kind, _, shape, item), _ = port
        self._shape = item[2] if item and kind == Kind.OPTIONAL else shape

    @property
    def shape(self) -> list[int | str | None]:
        """A new list each time, since programs fill in its sizes."""
        return list(self._shape)

    def __repr__(self) -> str:
        return f"NodeArg(name='{self.name}', type='{self.type}', shape={self.shape})"


class ModelMetadata:
    """`version` is the largest int64 if the model sets none."""

    def __init__(self, engine: Engine) -> None:
        (
            self.producer_name,
            self.graph_name,
            self.graph_description,
            self.domain,
            self.description,
            self.version,
            properties,
        ) = engine.metadata()
        self.custom_metadata_map = dict(properties)
