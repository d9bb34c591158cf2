"""The extension module. Kinds, element types and device kinds are numbered as in sard.h."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias, final

from ._options import RunOptions, Settings

# Kind and index.
Device: TypeAlias = tuple[int, int]
# Kind, element type, shape, and the type of a container's items.
Type: TypeAlias = tuple[int, int, list[int | str | None], Type | None]
# Name, the type's name, the type, and whether the input has a default.
Port: TypeAlias = tuple[str, str, Type, bool]
# Node, operation, kernel, device kind, end and duration in nanoseconds, operations, bytes, and the
# result's element type and shape.
Step: TypeAlias = tuple[str, str, str, int, int, int, int, int, tuple[str, tuple[int, ...]] | None]

version: str

def element_name(element: int, /) -> str: ...
def has_cuda() -> bool: ...
def open_operators(path: str, /) -> object:
    """Loads a library of custom operators, and gives it as the value of a setting."""

@final
class Value:
    @staticmethod
    def tensor(element: int, shape: Sequence[int], device: Device, address: int = 0, /) -> Value:
        """Borrows the memory at the address, or for 0 allocates some."""
    @staticmethod
    def from_array(array: object, element: int, /) -> Value | None:
        """Borrows an array's memory, if it is aligned, contiguous and of that type."""
    @staticmethod
    def from_strings(items: list[Any], shape: Sequence[int], /) -> Value: ...
    @staticmethod
    def from_dlpack(capsule: object, /) -> Value: ...
    @staticmethod
    def container(kind: int, items: tuple[Value, ...], /) -> Value: ...
    def kind(self) -> int: ...
    def layout(self) -> tuple[int, tuple[int, ...], Device, int, int]:
        """A tensor's element type, shape, device, address, and size in bytes."""
    def items(self) -> list[Value]: ...
    def to_python(self) -> Any: ...
    def to_dlpack(self, versioned: bool, /) -> Any: ...
    def copy_from(self, source: Value, /) -> None: ...

@final
class Engine:
    def __new__(
        cls, path_or_bytes: str | bytes, settings: Settings, log_severity: int, /
    ) -> Engine: ...
    def inputs(self) -> list[Port]: ...
    def outputs(self) -> list[Port]: ...
    def metadata(self) -> tuple[str, str, str, str, str, int, list[tuple[str, str]]]: ...
    def device(self) -> Device: ...
    def counters(self) -> dict[str, int]: ...
    def find_input(self, name: str, /) -> int: ...
    def find_output(self, name: str, /) -> int: ...
    def fill(self, tensors: list[Any], allocate: Callable[[int], Any], /) -> None:
        """Runs on PyTorch tensors: the inputs, then the outputs. `allocate` lends a workspace."""

class Canceller:
    terminate: bool

class Runner:
    def run(
        self,
        output_names: Iterable[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]: ...
    def _run_values(
        self,
        inputs: list[Value | None],
        targets: list[Value | Device],
        run_options: RunOptions | None,
        /,
    ) -> list[Value]: ...
    def _attach(
        self, engine: Engine, recorder: Callable[[int, int, list[Step]], None] | None, /
    ) -> None: ...
