"""Functions that programs call to set ONNX Runtime up, and that Sard has no need of."""

from ._native import version


def get_version_string() -> str:
    return version


def get_build_info() -> str:
    return f"Sard {version}"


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
