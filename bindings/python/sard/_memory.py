"""ONNX Runtime's descriptions of devices and their memory. Sard acts only on which device it is."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ._enums import NamedInteger
from ._errors import InvalidArgument, error

if TYPE_CHECKING:
    from ._native import Device

HOST = (0, 0)


def device_named(name: str, index: int | None) -> Device:
    if name == "cpu":
        return HOST
    if name in ("cuda", "gpu"):
        return 1, index or 0
    raise error(InvalidArgument, f"the device type is {name!r}, expected 'cpu' or 'cuda'")


class OrtAllocatorType(NamedInteger):
    INVALID = -1
    ORT_DEVICE_ALLOCATOR = 0
    ORT_ARENA_ALLOCATOR = 1


class OrtMemType(NamedInteger):
    CPU_INPUT = -2
    CPU_OUTPUT = -1
    CPU = -1
    DEFAULT = 0


class OrtMemoryInfoDeviceType(NamedInteger):
    CPU = 0
    GPU = 1
    FPGA = 2
    NPU = 3


class OrtDeviceMemoryType(NamedInteger):
    DEFAULT = 0
    HOST_ACCESSIBLE = 5


class OrtDeviceVendorId(NamedInteger):
    NONE = 0
    AMD = 0x1002
    NVIDIA = 0x10DE
    ARM = 0x13B5
    MICROSOFT = 0x1414
    HUAWEI = 0x19E5
    QUALCOMM = 0x5143
    INTEL = 0x8086


@dataclass(frozen=True)
class OrtDevice:
    """Made by `make`."""

    _device: Device

    @staticmethod
    def make(ort_device_name: str, device_id: int, vendor_id: int = -1) -> OrtDevice:
        return OrtDevice(device_named(ort_device_name, device_id))

    def device_type(self) -> int:
        return self._device[0]

    def device_id(self) -> int:
        return self._device[1]

    def device_vendor_id(self) -> int:
        return OrtDeviceVendorId.NONE if self._device == HOST else OrtDeviceVendorId.NVIDIA

    def device_mem_type(self) -> int:
        return OrtDeviceMemoryType.DEFAULT


class OrtMemoryInfo:
    """A kind of memory, by its name: "Cpu", "Cuda", or "CudaPinned", which lies on the host."""

    def __init__(
        self, name: str, allocator_type: OrtAllocatorType, device_id: int, mem_type: OrtMemType, /
    ) -> None:
        if name not in ("Cpu", "Cuda", "CudaPinned"):
            raise error(
                InvalidArgument, f"the memory is {name!r}, expected Cpu, Cuda or CudaPinned"
            )
        self.name, self.allocator_type = name, allocator_type
        self.device_id, self.mem_type = device_id, mem_type
        self.device_vendor_id: int = (
            OrtDeviceVendorId.NONE if name == "Cpu" else OrtDeviceVendorId.NVIDIA
        )
        self.device_mem_type = (
            OrtDeviceMemoryType.HOST_ACCESSIBLE
            if name == "CudaPinned"
            else OrtDeviceMemoryType.DEFAULT
        )
        self._device = device_named("cuda" if name == "Cuda" else "cpu", device_id)

    @staticmethod
    def create_v2(
        name: str,
        device_type: OrtMemoryInfoDeviceType,
        vendor_id: int,
        device_id: int,
        device_mem_type: OrtDeviceMemoryType,
        alignment: int,
        allocator_type: OrtAllocatorType,
        /,
    ) -> OrtMemoryInfo:
        kind = OrtMemoryInfoDeviceType(device_type).name.lower()
        is_host = device_named(kind, device_id) == HOST
        known = "Cpu" if is_host else "CudaPinned" if device_mem_type else "Cuda"
        memory = OrtMemoryInfo(known, allocator_type, device_id, OrtMemType.DEFAULT)
        memory.name, memory.device_vendor_id = name, vendor_id
        return memory


def memory_of(device: Device) -> OrtMemoryInfo:
    name = "Cpu" if device == HOST else "Cuda"
    return OrtMemoryInfo(name, OrtAllocatorType.ORT_DEVICE_ALLOCATOR, device[1], OrtMemType.DEFAULT)


class OrtArenaCfg:
    """Has no effect: Sard plans a run's memory beforehand, and has no arena to tune."""

    def __init__(self, *settings: int | Mapping[str, int]) -> None:
        pass


def create_and_register_allocator(memory: OrtMemoryInfo, arena: OrtArenaCfg | None, /) -> None:
    """Has no effect: sessions share no allocator."""


def create_and_register_allocator_v2(
    provider: str, memory: OrtMemoryInfo, options: Mapping[str, str], arena: OrtArenaCfg | None, /
) -> None:
    """Has no effect: sessions share no allocator."""
