"""Driving headless Chromium, for the benchmark and the tests."""

import base64
import os
import shutil
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from playwright.sync_api import Browser, sync_playwright

from examples.web.serve import FOLDERS, ISOLATION, create_server


@contextmanager
def chromium() -> Iterator[Browser]:
    """The one that the variable CHROMIUM names, or else the one on the PATH."""
    path = shutil.which(os.environ.get("CHROMIUM", "chromium"))
    if not path:
        raise SystemExit("Chromium was not found: put it on the PATH, or name it in CHROMIUM")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])


@contextmanager
def site(folders: Mapping[str, Path], headers: Mapping[str, str] = ISOLATION) -> Iterator[str]:
    """Serves the example page, the package, this folder and the given ones, and yields the URL."""
    with create_server(
        0, {**FOLDERS, "bench": Path(__file__).parent, **folders}, headers
    ) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def encode(array: NDArray[Any]) -> dict[str, Any]:
    """An array as transfer.js reads it."""
    if array.dtype.kind in "OU":
        return {"type": "string", "dims": list(array.shape), "data": array.ravel().tolist()}
    data = base64.b64encode(array.tobytes()).decode()
    return {"type": array.dtype.name, "dims": list(array.shape), "data": data}


def decode(tensor: dict[str, Any]) -> NDArray[Any]:
    if tensor["type"] == "string":
        return np.array(tensor["data"], object).reshape(tensor["dims"])
    return np.frombuffer(base64.b64decode(tensor["data"]), tensor["type"]).reshape(tensor["dims"])
