"""SessionOptions and RunOptions, and how they become the library's options."""

from __future__ import annotations

import os
from enum import IntEnum
from typing import Any, NoReturn

from ._errors import unsupported
from ._native import Canceller

Settings = list[tuple[str, str]]


class GraphOptimizationLevel(IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


_OPTIMIZATION = {
    GraphOptimizationLevel.ORT_DISABLE_ALL: "none",
    GraphOptimizationLevel.ORT_ENABLE_BASIC: "basic",
}


class SessionOptions:
    """Settings for a session. Sard's own options are config entries named "sard.NAME"."""

    # With slots, a misspelt option is an error.
    __slots__ = (
        "_dimensions",
        "_entries",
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
        self.graph_optimization_level = GraphOptimizationLevel.ORT_ENABLE_ALL
        self.optimized_model_filepath: str | os.PathLike[str] = ""
        self.enable_profiling = False
        self.profile_file_prefix = "onnxruntime_profile_"
        self.log_severity_level = -1
        self._entries: dict[str, str] = {}
        self._dimensions: dict[str, int] = {}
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
        self.use_per_session_threads = True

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

    def has_providers(self) -> bool:
        return bool(self._providers)

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int, /) -> NoReturn:
        raise unsupported("dimensions by denotation", "use add_free_dimension_override_by_name")

    def register_custom_ops_library(self, path: str, /) -> NoReturn:
        raise unsupported(
            f"ONNX Runtime's custom operator libraries, such as {path}",
            "custom operators are added through sard.h",
        )

    def add_initializer(self, name: str, value: object, /) -> NoReturn:
        raise unsupported("add_initializer", "list the initializer as an input, and feed it")

    def add_external_initializers(self, names: object, values: object, /) -> NoReturn:
        raise unsupported("add_external_initializers", "set the entry sard.external_data_folder")

    def _copy(self) -> SessionOptions:
        copy = SessionOptions()
        for name in SessionOptions.__slots__:
            value = getattr(self, name)
            setattr(copy, name, value.copy() if isinstance(value, dict | list) else value)
        return copy

    def _settings(self) -> Settings:
        """Names and values for sard_options_set. A later one overrides an earlier."""
        level = GraphOptimizationLevel(self.graph_optimization_level)
        settings = [("optimization", _OPTIMIZATION.get(level, "all"))]
        if self.intra_op_num_threads > 0:
            settings.append(("threads", str(self.intra_op_num_threads)))
        if self.optimized_model_filepath:
            settings.append(("optimized_model_path", os.fspath(self.optimized_model_filepath)))
        settings += [(f"dim.{name}", str(size)) for name, size in self._dimensions.items()]
        settings += [(key.removeprefix("sard."), value) for key, value in self._entries.items()]
        return settings

    def _log_severity(self) -> int:
        return _default_severity[0] if self.log_severity_level < 0 else self.log_severity_level


class RunOptions(Canceller):
    """Setting `terminate`, from any thread, ends the runs that were given these options."""

    __slots__ = (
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


_default_severity = [2]


def set_default_logger_severity(severity: int, /) -> None:
    """For later sessions: 0 shows details, 1 information, 2 warnings, 3 and 4 nothing."""
    if severity not in range(5):
        raise ValueError(f"the severity is {severity}, expected 0 to 4")
    _default_severity[0] = severity
