"""The version, and the functions that set ONNX Runtime up in ways that Sard has no need of."""

from ._native import version
from ._providers import get_available_providers


def get_version_string() -> str:
    return version


def get_build_info() -> str:
    return f"Sard {version}"


def print_debug_info() -> None:
    print(
        f"{get_build_info()}, with {', '.join(get_available_providers())}. `sard doctor` says more."
    )


def disable_telemetry_events() -> None:
    """Has no effect: Sard has no telemetry."""


def enable_telemetry_events() -> None:
    """Has no effect: Sard has no telemetry."""


def set_default_logger_verbosity(level: int, /) -> None:
    """Has no effect: the severity alone decides what is logged."""


def preload_dlls(
    cuda: bool = True, cudnn: bool = True, msvc: bool = True, directory: str | None = None
) -> None:
    """Has no effect: Sard finds NVIDIA's libraries when it first needs them."""
