"""OrtValue: a tensor, sequence, map or optional that lives outside numpy, on any device."""

from __future__ import annotations

from collections.abc import Sequence
from enum import IntEnum
from typing import TYPE_CHECKING, Any

from ._errors import InvalidArgument, error
from ._memory import HOST, OrtMemoryInfo, device_named
from ._native import Value, element_name

if TYPE_CHECKING:
    from ._native import Device

DEVICE_NAMES = ("cpu", "cuda")
DLPACK_CPU, DLPACK_CUDA = 1, 2


class Kind(IntEnum):
    TENSOR = 0
    SEQUENCE = 1
    MAP = 2
    OPTIONAL = 3


def tensor_at(element_type: Any, shape: Sequence[int], device: Device, address: int = 0) -> Value:
    from ._elements import element_of

    return Value.tensor(element_of(element_type), shape, device, address)


def _type_name(value: Value) -> str:
    if value.kind() == Kind.TENSOR:
        return f"tensor({element_name(value.layout()[0])})"
    items = value.items()
    if value.kind() == Kind.MAP:
        return f"map({element_name(items[0].layout()[0])},{_type_name(items[1])})"
    container = "seq" if value.kind() == Kind.SEQUENCE else "optional"
    return f"{container}({_type_name(items[0]) if items else ''})"


class OrtValue:
    """Made by the static methods, and by runs that return OrtValues."""

    __slots__ = ("__weakref__", "_value")

    def __init__(self, value: Value) -> None:
        # As in ONNX Runtime, an optional that holds something is that thing.
        held = value.items() if value.kind() == Kind.OPTIONAL else ()
        self._value = held[0] if held else value

    @staticmethod
    def ortvalue_from_numpy(
        numpy_obj: Any, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> OrtValue:
        """On the CPU a contiguous array is shared. Any other is copied."""
        from ._feeds import from_array

        value = from_array(numpy_obj)
        device = device_named(device_type, device_id)
        if device == HOST:
            return OrtValue(value)
        copy = Value.tensor(value.layout()[0], numpy_obj.shape, device)
        copy.copy_from(value)
        return OrtValue(copy)

    @staticmethod
    def ortvalue_from_numpy_with_onnx_type(data: Any, /, onnx_element_type: int) -> OrtValue:
        """Takes the array's bits as another type of the same size."""
        from ._elements import dtype_of

        wanted = dtype_of(onnx_element_type)
        if wanted.itemsize != data.itemsize:
            raise error(InvalidArgument, f"{data.dtype} and {wanted} differ in size")
        return OrtValue.ortvalue_from_numpy(data.view(wanted))

    @staticmethod
    def ortvalue_from_shape_and_type(
        shape: Sequence[int],
        element_type: Any,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
        memory_info: OrtMemoryInfo | None = None,
    ) -> OrtValue:
        """An uninitialised tensor. The type is numpy's, or ONNX's number."""
        device = memory_info._device if memory_info else device_named(device_type, device_id)
        return OrtValue(tensor_at(element_type, shape, device))

    @staticmethod
    def from_dlpack(data: Any, /) -> OrtValue:
        """Shares the memory of a DLPack capsule, or of any object with __dlpack__."""
        if hasattr(data, "__dlpack__"):
            try:
                data = data.__dlpack__(max_version=(1, 1))
            except TypeError:  # A producer from before DLPack had versions.
                data = data.__dlpack__()
        return OrtValue(Value.from_dlpack(data))

    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        if dl_device not in (None, self.__dlpack_device__()):
            raise BufferError(f"the tensor is on {self.device_name()}, and DLPack cannot move it")
        value = self._value
        if copy:
            value = Value.tensor(*self._value.layout()[:3])
            value.copy_from(self._value)
        return value.to_dlpack(max_version is not None and max_version[0] >= 1)

    def __dlpack_device__(self) -> tuple[int, int]:
        kind, index = self._value.layout()[2]
        return DLPACK_CUDA if kind else DLPACK_CPU, index

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        array = self.numpy()
        return array.astype(dtype or array.dtype, copy=bool(copy))

    def numpy(self) -> Any:
        """An array, which shares the memory of a dense CPU tensor; or a list, dict or None."""
        return self._value.to_python()

    def update_inplace(self, data: Any) -> None:
        """Copies in an array or OrtValue of the same type and shape, keeping the address."""
        source = data if isinstance(data, OrtValue) else OrtValue.ortvalue_from_numpy(data)
        self._value.copy_from(source._value)

    def element_type(self) -> int:
        return self._value.layout()[0]

    def shape(self) -> list[int]:
        return list(self._value.layout()[1])

    def device_name(self) -> str:
        return DEVICE_NAMES[self._value.layout()[2][0]]

    def data_ptr(self) -> int:
        return self._value.layout()[3]

    def tensor_size_in_bytes(self) -> int:
        return self._value.layout()[4]

    def data_type(self) -> str:
        return _type_name(self._value)

    def has_value(self) -> bool:
        return self._value.kind() != Kind.OPTIONAL

    def is_tensor(self) -> bool:
        return self._value.kind() == Kind.TENSOR

    def is_tensor_sequence(self) -> bool:
        return self._value.kind() == Kind.SEQUENCE and all(
            item.kind() == Kind.TENSOR for item in self._value.items()
        )

    def is_sparse_tensor(self) -> bool:
        return False


def copy_tensors(src: Sequence[OrtValue], dst: Sequence[OrtValue], stream: None = None) -> None:
    """Copies each tensor into its counterpart, between any devices."""
    for source, target in zip(src, dst, strict=True):
        target.update_inplace(source)
