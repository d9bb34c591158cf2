"""Where a session's model came from, so that it can be loaded again, here or in another process."""

from __future__ import annotations

import os
from typing import Any

from ._errors import Fail, error


def _stamp(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


def _read(path: str) -> bytes | None:
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError:
        return None


class Source:
    """A model's file, or its bytes. A pickle holds the bytes, since it may go to another host."""

    def __init__(self, path_or_bytes: Any) -> None:
        self.path = ""  # Stays valid when the working folder changes.
        self.content: bytes | None = None
        if isinstance(path_or_bytes, str | os.PathLike):
            self.path = os.fsdecode(path_or_bytes)
            if not os.path.isabs(self.path):
                self.path = os.path.join(os.getcwd(), self.path)
        elif isinstance(path_or_bytes, bytes | bytearray | memoryview):
            self.content = bytes(path_or_bytes)
        else:
            raise TypeError(f"the model is {type(path_or_bytes)}, expected a path or bytes")
        self._stamp = _stamp(self.path)

    def model(self) -> str | bytes:
        if self.content is not None:
            return self.content
        if _stamp(self.path) != self._stamp:
            raise error(Fail, f"{self.path} has changed since the session loaded it")
        return self.path

    def __getstate__(self) -> tuple[str, bytes | None]:
        model = self.model()
        return self.path, _read(model) if isinstance(model, str) else model

    def __setstate__(self, state: tuple[str, bytes | None]) -> None:
        self.path, content = state
        self._stamp = _stamp(self.path)
        # Loading the same file again finds the files beside it, and holds no second copy.
        self.content = None if self.path and _read(self.path) == content else content
