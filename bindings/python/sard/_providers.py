"""ONNX Runtime's execution providers, as a choice between Sard's devices."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import zip_longest
from typing import Any, NoReturn

from . import _native
from ._enums import NamedInteger
from ._errors import EPFail, unsupported
from ._memory import OrtDeviceVendorId
from ._options import SessionOptions, Settings

CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"
TENSORRT = "TensorrtExecutionProvider"

Providers = Sequence[str | tuple[str, Mapping[str, Any]]]
ProviderOptions = Sequence[Mapping[str, Any] | None]
# Each provider's options, in order of preference.
Choice = dict[str, dict[str, str]]

_has_cuda = cache(_native.has_cuda)


def get_all_providers() -> list[str]:
    return [TENSORRT, CUDA, CPU]


def get_available_providers() -> list[str]:
    return get_all_providers() if _has_cuda() else [CPU]


def get_device() -> str:
    return "GPU" if _has_cuda() else "CPU"


class OrtHardwareDeviceType(NamedInteger):
    CPU = 0
    GPU = 1
    NPU = 2


@dataclass(frozen=True)
class OrtHardwareDevice:
    type: OrtHardwareDeviceType
    vendor: str = ""
    vendor_id: int = OrtDeviceVendorId.NONE
    device_id: int = 0
    metadata: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class OrtEpDevice:
    """A provider, with the hardware that it runs on."""

    ep_name: str
    device: OrtHardwareDevice
    ep_vendor: str = "Sard"
    ep_options: dict[str, str] = field(default_factory=dict)
    ep_metadata: dict[str, str] = field(default_factory=dict)


def get_ep_devices() -> list[OrtEpDevice]:
    """The CPU, and the first GPU if there is one."""
    cpu = OrtEpDevice(CPU, OrtHardwareDevice(OrtHardwareDeviceType.CPU))
    gpu = OrtHardwareDevice(OrtHardwareDeviceType.GPU, "NVIDIA", OrtDeviceVendorId.NVIDIA)
    return [cpu, OrtEpDevice(CUDA, gpu)] if _has_cuda() else [cpu]


def register_execution_provider_library(name: str, path: str, /) -> NoReturn:
    raise unsupported(f"plug-in providers, such as {name}", "see get_available_providers()")


def choose(providers: Providers | None, options: ProviderOptions | None) -> Choice:
    """Brings the ways of listing providers to one form, without those that Sard lacks."""
    if isinstance(providers, str):
        providers = [providers]
    if not providers:
        return {CPU: {}}
    if options and len(options) > len(providers):
        raise ValueError(f"there are {len(providers)} providers but {len(options)} sets of options")
    choice: Choice = {}
    for provider, given in zip_longest(providers, options or ()):
        match provider:
            case str(name):
                entries = given or {}
            case (str(name), Mapping() as entries) if not given:
                pass
            case _:
                raise ValueError(
                    f"a provider is {provider!r}, expected a name, or (name, dict) "
                    "where provider_options is not given"
                )
        if name in get_all_providers():
            choice.setdefault(name, {str(key): str(value) for key, value in entries.items()})
        else:
            warnings.warn(
                f"Specified provider '{name}' is not in available provider names. "
                f"Sard has {', '.join(get_all_providers())}.",
                stacklevel=3,
            )
    choice.setdefault(CPU, {})
    return choice


def _gpu_settings(choice: Choice) -> Settings:
    """Both GPU providers stand for one device. Where their options clash, the first wins."""
    merged: dict[str, str] = {}
    for name in reversed(choice):
        if name != CPU:
            merged |= choice[name]
    return [("device", f"cuda:{merged.pop('device_id', 0)}"), *merged.items()]


def load(
    model: str | bytes, options: SessionOptions, choice: Choice
) -> tuple[_native.Engine, Choice]:
    """Loads on the first provider that works. Also returns the providers that are in use."""
    settings, severity = options._settings(), options._log_severity()
    preferred = next(iter(choice))
    if preferred != CPU:
        try:
            return _native.Engine(model, _gpu_settings(choice) + settings, severity), choice
        except EPFail as cause:
            message = f"{preferred} is not available, so the model runs on the CPU: {cause}"
            warnings.warn(message, stacklevel=4)
    engine = _native.Engine(model, settings, severity)
    on_gpu, index = engine.device()  # A config entry may have named the device.
    return engine, ({CUDA: {"device_id": str(index)}} if on_gpu else {}) | {CPU: choice[CPU]}
