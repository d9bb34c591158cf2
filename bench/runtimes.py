"""How each contender loads a model. Imports are late, since a process holds only one of them."""

import importlib
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from zoo import Feeds
from zoo.agreement import Run

# Loads a model for a number of threads.
Loader = Callable[[Path, int], Run]

SARD, REFERENCE = "sard", "onnxruntime"


def _with_onnxruntime_api(module_name: str) -> Loader:
    module = importlib.import_module(module_name)

    def load(path: Path, threads: int) -> Run:
        options = module.SessionOptions()
        options.intra_op_num_threads = threads
        session = module.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        return partial(session.run, None)

    return load


def _openvino() -> Loader:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # It reports each import.
    import openvino

    def load(path: Path, threads: int) -> Run:
        settings = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_NUM_THREADS": threads,
            "ENABLE_HYPER_THREADING": True,  # Else it may use fewer threads than it was given.
            # By default it lowers the precision where the processor has bf16.
            "INFERENCE_PRECISION_HINT": "f32",
        }
        request = openvino.Core().compile_model(path, "CPU", settings).create_infer_request()
        return lambda feeds: request.infer(feeds, share_inputs=True, share_outputs=True).to_tuple()

    return load


def _tl2cgen() -> Loader:
    import tl2cgen
    import treelite

    def load(path: Path, threads: int) -> Run:
        booster, library = path.with_name("booster.txt"), path.with_name("booster.so")
        if not library.exists():
            trees = treelite.frontend.load_lightgbm_model(booster)
            tl2cgen.export_lib(trees, "gcc", library, params={"parallel_comp": 16, "quantize": 1})
        predictor = tl2cgen.Predictor(library, nthread=threads)

        def run(feeds: Feeds) -> list[Any]:
            (rows,) = feeds.values()
            return [predictor.predict(tl2cgen.DMatrix(rows)).reshape(-1, 1).astype(rows.dtype)]

        return run

    return load


# Each entry imports its runtime, which is not counted as loading.
RUNTIMES: dict[str, Callable[[], Loader]] = {
    SARD: partial(_with_onnxruntime_api, SARD),
    REFERENCE: partial(_with_onnxruntime_api, REFERENCE),
    "openvino": _openvino,
    "tl2cgen": _tl2cgen,
}


def applies(runtime: str, path: Path) -> bool:
    """tl2cgen reads no ONNX: it needs the trees that the model was converted from."""
    return runtime != "tl2cgen" or path.with_name("booster.txt").exists()
