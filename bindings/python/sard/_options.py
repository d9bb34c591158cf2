"""SessionOptions and RunOptions, and how they become the library's options."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NoReturn

from ._enums import NamedInteger
from ._errors import InvalidArgument, error, unsupported
from ._native import Canceller, open_operators

if TYPE_CHECKING:
    from ._providers import OrtEpDevice
    from ._values import OrtValue

# A name with an option's text, the bytes of a file, custom operators, or an initializer's value.
Settings = list[tuple[str, Any]]


class GraphOptimizationLevel(NamedInteger):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(NamedInteger):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(NamedInteger):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


class OrtExecutionProviderDevicePolicy(NamedInteger):
    DEFAULT = 0
    PREFER_CPU = 1
    PREFER_NPU = 2
    PREFER_GPU = 3
    MAX_PERFORMANCE = 4
    MAX_EFFICIENCY = 5
    MIN_OVERALL_POWER = 6


@dataclass
class _Defaults:
    """What holds for every later session of the process."""

    severity: int = 2
    threads: int = 0
    seed: int | None = None


_DEFAULTS = _Defaults()
_OPTIMIZATION = {
    GraphOptimizationLevel.ORT_DISABLE_ALL: "none",
    GraphOptimizationLevel.ORT_ENABLE_BASIC: "basic",
}
_GPU_POLICIES = (
    OrtExecutionProviderDevicePolicy.PREFER_GPU,
    OrtExecutionProviderDevicePolicy.MAX_PERFORMANCE,
)


class _OperatorLibrary:
    """A pickle holds its path alone."""

    def __init__(self, path: str) -> None:
        self.path, self.operators = path, open_operators(path)

    def __reduce__(self) -> tuple[Any, ...]:
        return _OperatorLibrary, (self.path,)


class SessionOptions:
    """Settings for a session. Sard's own options are config entries named "sard.NAME"."""

    # With slots, a misspelt option is an error.
    __slots__ = (
        "__weakref__",
        "_dimensions",
        "_entries",
        "_files",
        "_initializers",
        "_libraries",
        "_providers",
        "enable_cpu_mem_arena",
        "enable_mem_pattern",
        "enable_mem_reuse",
        "enable_profiling",
        "execution_mode",
        "execution_order",
        "graph_optimization_level",
        "inter_op_num_threads",
        "intra_op_num_threads",
        "log_severity_level",
        "log_verbosity_level",
        "logid",
        "optimized_model_filepath",
        "profile_file_prefix",
        "use_deterministic_compute",
        "use_per_session_threads",
    )

    def __init__(self) -> None:
        self.intra_op_num_threads = 0
        self.use_per_session_threads = True
        self.graph_optimization_level = GraphOptimizationLevel.ORT_ENABLE_ALL
        self.optimized_model_filepath: str | os.PathLike[str] = ""
        self.enable_profiling = False
        self.profile_file_prefix = "onnxruntime_profile_"
        self.log_severity_level = -1
        self._entries: dict[str, str] = {}
        self._dimensions: dict[str, int] = {}
        self._initializers: dict[str, Any] = {}  # As arrays, so that they can be pickled.
        self._files: dict[str, bytes] = {}
        self._libraries: dict[str, _OperatorLibrary] = {}
        self._providers: list[tuple[str, dict[str, Any]]] = []

        # These tune parts of ONNX Runtime that Sard does not have, and have no effect.
        self.enable_cpu_mem_arena = True
        self.enable_mem_pattern = True
        self.enable_mem_reuse = True
        self.execution_mode = ExecutionMode.ORT_SEQUENTIAL
        self.execution_order = ExecutionOrder.DEFAULT
        self.inter_op_num_threads = 0
        self.log_verbosity_level = 0
        self.logid = ""
        self.use_deterministic_compute = False

    def add_session_config_entry(self, key: str, value: str, /) -> None:
        self._entries[key] = str(value)

    def get_session_config_entry(self, key: str, /) -> str:
        if key not in self._entries:
            raise RuntimeError(f"SessionOptions does not have configuration with key: {key}")
        return self._entries[key]

    def add_free_dimension_override_by_name(self, name: str, size: int, /) -> None:
        self._dimensions[name] = size

    def add_provider(self, name: str, options: dict[str, Any], /) -> None:
        """Adds a provider for sessions that are given none of their own."""
        self._providers.append((name, options))

    def add_provider_for_devices(
        self, devices: Sequence[OrtEpDevice], options: dict[str, Any], /
    ) -> None:
        """Like add_provider, for some of get_ep_devices(). A session uses the first."""
        if not devices:
            raise error(InvalidArgument, "no device was given, expected one of get_ep_devices()")
        self.add_provider(devices[0].ep_name, devices[0].ep_options | options)

    def set_provider_selection_policy(self, policy: OrtExecutionProviderDevicePolicy, /) -> None:
        """Adds the GPU's provider if there is a GPU, and the policy asks for one or for speed."""
        from ._providers import CUDA, get_available_providers

        if policy in _GPU_POLICIES and CUDA in get_available_providers():
            self.add_provider(CUDA, {})

    def has_providers(self) -> bool:
        return bool(self._providers)

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int, /) -> NoReturn:
        raise unsupported("dimensions by denotation", "use add_free_dimension_override_by_name")

    def register_custom_ops_library(self, path: str | os.PathLike[str], /) -> None:
        """Loads a library of custom operators that was built for ONNX Runtime."""
        path = os.fsdecode(path)
        if os.sep in path:  # A bare name is for the system's loader to find.
            path = os.path.abspath(path)
        self._libraries[path] = _OperatorLibrary(path)

    def add_initializer(self, name: str, value: OrtValue, /) -> None:
        """Replaces one of the model's initializers. Each session makes its own copy."""
        self._initializers[name] = value.numpy()

    def add_external_initializers(
        self, names: Sequence[str], values: Sequence[OrtValue], /
    ) -> None:
        for name, value in zip(names, values, strict=True):
            self.add_initializer(name, value)

    def add_external_initializers_from_files_in_memory(
        self, names: Sequence[str], buffers: Sequence[Any], lengths: Sequence[int], /
    ) -> None:
        """Gives the contents of the files that the model's external data names."""
        for name, buffer, length in zip(names, buffers, lengths, strict=True):
            self._files[name] = bytes(buffer)[:length]

    def _copy(self) -> SessionOptions:
        copy = SessionOptions()
        for name in set(SessionOptions.__slots__) - {"__weakref__"}:
            value = getattr(self, name)
            setattr(copy, name, value.copy() if isinstance(value, dict | list) else value)
        return copy

    def _settings(self) -> Settings:
        """Names and values for sard_options_set. A later one overrides an earlier."""
        level = GraphOptimizationLevel(self.graph_optimization_level)
        settings: Settings = [("optimization", _OPTIMIZATION.get(level, "all"))]
        threads = self.intra_op_num_threads if self.use_per_session_threads else _DEFAULTS.threads
        if threads > 0:
            settings.append(("threads", str(threads)))
        if _DEFAULTS.seed is not None:
            settings.append(("seed", str(_DEFAULTS.seed)))
        if self.optimized_model_filepath:
            settings.append(("optimized_model_path", os.fspath(self.optimized_model_filepath)))
        settings += [(f"dim.{name}", str(size)) for name, size in self._dimensions.items()]
        settings += self._entries.items()
        settings += [("", library.operators) for library in self._libraries.values()]
        if self._initializers:
            from ._feeds import from_array

            settings += [(name, from_array(array)) for name, array in self._initializers.items()]
        return [*settings, *self._files.items()]

    def _log_severity(self) -> int:
        return _DEFAULTS.severity if self.log_severity_level < 0 else self.log_severity_level


class RunOptions(Canceller):
    """Setting `terminate`, from any thread, ends the runs that were given these options."""

    __slots__ = (
        "__weakref__",
        "_entries",
        "log_severity_level",
        "log_verbosity_level",
        "logid",
        "only_execute_path_to_fetches",
    )

    def __init__(self) -> None:
        # None of these has an effect.
        self.log_severity_level = -1
        self.log_verbosity_level = 0
        self.logid = ""
        self.only_execute_path_to_fetches = False
        self._entries: dict[str, str] = {}

    def add_run_config_entry(self, key: str, value: str, /) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str, /) -> str:
        if key not in self._entries:
            raise RuntimeError(f"RunOptions does not have configuration with key: {key}")
        return self._entries[key]


def set_default_logger_severity(severity: int, /) -> None:
    """For later sessions: 0 shows details, 1 information, 2 warnings, 3 and 4 nothing."""
    if severity not in range(5):
        raise ValueError(f"the severity is {severity}, expected 0 to 4")
    _DEFAULTS.severity = severity


def set_seed(seed: int, /) -> None:
    """For later sessions: their random nodes draw the same numbers each time they are loaded."""
    _DEFAULTS.seed = seed % 2**63


def set_global_thread_pool_sizes(
    intra_op_num_threads: int = 0, inter_op_num_threads: int = 0
) -> None:
    """Sets the threads of later sessions whose options have use_per_session_threads off."""
    _DEFAULTS.threads = intra_op_num_threads
