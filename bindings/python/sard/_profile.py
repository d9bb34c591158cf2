"""Profiles in ONNX Runtime's format, which Perfetto and chrome://tracing open."""

from __future__ import annotations

import json
import os
import threading
import time
from typing import TYPE_CHECKING, Any

from ._providers import CPU, CUDA

if TYPE_CHECKING:
    from ._native import Step

MOST_EVENTS = 1_000_000


def _now() -> int:
    """The clock by which the extension times steps."""
    return time.clock_gettime_ns(time.CLOCK_MONOTONIC)


class Profile:
    def __init__(self, prefix: str) -> None:
        self.start_time_ns = time.time_ns()
        self._origin = _now()
        moment = time.strftime("%Y-%m-%d_%H-%M-%S")
        self._path = f"{prefix}_{moment}_{self.start_time_ns // 1000 % 10**6:06}.json"
        self._events: list[dict[str, Any]] = []

    def _add(self, category: str, name: str, start: int, end: int, **details: Any) -> None:
        self._events.append(
            {
                "cat": category,
                "pid": os.getpid(),
                "tid": threading.get_native_id(),
                "dur": (end - start) // 1000,
                "ts": (start - self._origin) // 1000,
                "ph": "X",
                "name": name,
                "args": details,
            }
        )

    def record_load(self) -> None:
        self._add("Session", "session_initialization", self._origin, _now())

    def record_run(self, start: int, end: int, steps: list[Step]) -> None:
        if len(self._events) >= MOST_EVENTS:
            return
        for index, step in enumerate(steps):
            node, operation, kernel, on_gpu, finish, duration, operations, size, result = step
            self._add(
                "Node",
                f"{node or f'{operation}_{index}'}_kernel_time",
                finish - duration,
                finish,
                op_name=operation,
                provider=CUDA if on_gpu else CPU,
                node_index=str(index),
                output_type_shape=[{result[0]: result[1]}] if result else [],
                kernel=kernel,
                operations=operations,
                bytes=size,
            )
        self._add("Session", "model_run", start, end)

    def write(self) -> str:
        lines = map(json.dumps, self._events)
        with open(self._path, "w") as file:
            file.write("[\n" + ",\n".join(lines) + "\n]\n")
        return self._path
