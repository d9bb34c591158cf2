"""Where made models are kept, and how they are read back with numpy alone.

NAME/model.onnx
NAME/INPUT.npy              the default case, which the benchmarks time
NAME/cases/CASE/INPUT.npy   further cases, at other sizes
"""

import importlib
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zoo.catalogue import MODELS

Feeds = dict[str, NDArray[Any]]
Cases = dict[str, Feeds]

DEFAULT_CASE = "default"
MODEL_FILE = "model.onnx"
REPOSITORY = Path(__file__).resolve().parent.parent


def cache_folder() -> Path:
    return Path(os.environ.get("SARD_MODEL_CACHE") or REPOSITORY / ".cache/models").resolve()


@dataclass(frozen=True)
class StoredModel:
    folder: Path

    @property
    def path(self) -> Path:
        return self.folder / MODEL_FILE

    def case_names(self) -> list[str]:
        return [DEFAULT_CASE, *sorted(case.name for case in self.folder.glob("cases/*"))]

    def feeds(self, case: str = DEFAULT_CASE) -> Feeds:
        return {file.stem: np.load(file) for file in sorted(self._case_folder(case).glob("*.npy"))}

    def cases(self) -> Cases:
        return {case: self.feeds(case) for case in self.case_names()}

    def store(self, case: str, feeds: Feeds) -> None:
        folder = self._case_folder(case)
        folder.mkdir(parents=True, exist_ok=True)
        for name, array in feeds.items():
            np.save(folder / f"{name}.npy", np.array(array, order="C"))

    def _case_folder(self, case: str) -> Path:
        return self.folder if case == DEFAULT_CASE else self.folder / "cases" / case


def fetch(name: str) -> StoredModel:
    """Returns a model from the cache, making it first if need be."""
    folder = cache_folder() / name
    if not folder.exists():
        # A process of its own keeps the exporters' memory and threads out of the caller's.
        subprocess.run([sys.executable, "-m", "zoo", name], check=True, cwd=REPOSITORY)
    return StoredModel(folder)


def make(name: str) -> None:
    """Runs a model's recipe in this process. The model appears in the cache whole or not at all."""
    model = MODELS[name]
    module, function = model.recipe.split(".")
    recipe = getattr(importlib.import_module(f"zoo.recipes.{module}"), function)
    cache_folder().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".making-", dir=cache_folder()) as scratch:
        draft = StoredModel(Path(scratch) / name)
        draft.folder.mkdir()
        for case, feeds in recipe(draft.path, *model.arguments).items():
            draft.store(case, feeds)
        draft.folder.rename(cache_folder() / name)
