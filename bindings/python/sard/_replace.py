"""Makes `import onnxruntime` give Sard."""

from __future__ import annotations

import importlib
import importlib.machinery
import importlib.metadata
import importlib.util
import os
import sys
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

import sard

# Packages compare this with the release that brought a feature.
API_VERSION = "1.32.0"

# Each of these gives what Sard's module of that name holds.
_MODULES = {
    "onnxruntime": "sard",
    "onnxruntime.backend": "sard.backend",
    "onnxruntime.capi": "sard.capi",
    "onnxruntime.capi._pybind_state": "sard",
    "onnxruntime.capi.onnxruntime_inference_collection": "sard",
    "onnxruntime.capi.onnxruntime_pybind11_state": "sard",
}
_EXTENSION = "onnxruntime_pybind11_state"
_FOR_SPAWNED = str(Path(__file__).with_name("_spawned"))


class _Distribution(importlib.metadata.Distribution):
    """For packages that ask which version of onnxruntime is installed."""

    def read_text(self, filename: str) -> str | None:
        text = f"Metadata-Version: 2.1\nName: onnxruntime\nVersion: {API_VERSION}\n"
        return text if filename == "METADATA" else None

    def locate_file(self, path: str | os.PathLike[str]) -> Path:
        return Path(sard.__file__).parent.parent / path


class _Importer:
    """Serves the modules above. Any other, such as an offline tool, comes from ONNX Runtime."""

    def __init__(self) -> None:
        installed = importlib.util.find_spec("onnxruntime")
        self._folders = list(installed.submodule_search_locations or ()) if installed else []
        self._extension: ModuleType | None = None

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in _MODULES:
            return None
        spec = ModuleSpec(name, self, origin=sard.__file__)  # type: ignore[arg-type]
        spec.has_location = True
        if name in ("onnxruntime", "onnxruntime.capi"):
            inner = name.split(".")[1:]
            spec.submodule_search_locations = [os.path.join(top, *inner) for top in self._folders]
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        source = importlib.import_module(_MODULES[module.__name__])

        def look_up(name: str) -> Any:
            if name == "capi":
                return importlib.import_module("onnxruntime.capi")
            if module.__name__ == "onnxruntime.capi":
                if f"onnxruntime.capi.{name}" in _MODULES:
                    return importlib.import_module(f"onnxruntime.capi.{name}")
            elif not name.startswith("__"):
                if hasattr(source, name):
                    return getattr(source, name)
                if module.__name__.endswith("_state") and (extension := self._load_extension()):
                    return getattr(extension, name)
            raise AttributeError(f"Sard, standing in for {module.__name__}, has no {name!r}")

        public = getattr(source, "__all__", [])
        vars(module).update({name: getattr(source, name) for name in public})
        vars(module).update(__all__=public, __version__=API_VERSION, __getattr__=look_up)
        if source is sard:
            vars(module).update(get_version_string=lambda: API_VERSION, package_name="onnxruntime")

    def _load_extension(self) -> ModuleType | None:
        """ONNX Runtime's own, whose routines its quantisation tools call."""
        if not self._extension:
            folders = [os.path.join(top, "capi") for top in self._folders]
            spec = importlib.machinery.PathFinder.find_spec(_EXTENSION, folders)
            if spec and spec.loader:
                self._extension = importlib.util.module_from_spec(spec)
                spec.loader.exec_module(self._extension)
        return self._extension

    def find_distributions(self, context: Any = None) -> Iterator[_Distribution]:
        if not self._folders and getattr(context, "name", None) == "onnxruntime":
            yield _Distribution()


def install() -> None:
    if any(isinstance(finder, _Importer) for finder in sys.meta_path):
        return
    if sys.modules.get("onnxruntime"):
        raise RuntimeError(
            "onnxruntime has been imported already: call sard.replace_onnxruntime() before "
            "importing anything that uses it, or start the program with `python -m sard`"
        )
    if _FOR_SPAWNED in sys.path:  # It would pass for the installed ONNX Runtime.
        sys.path.remove(_FOR_SPAWNED)
    sys.meta_path.insert(0, _Importer())
    sys.path.insert(1, _FOR_SPAWNED)  # Programs take the first entry for their own folder.
