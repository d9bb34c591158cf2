"""What a server needs of the GPU: a quick start from an engine file, and threads that overlap.

As a program, this is the fresh process whose start is timed.
"""

import statistics
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

import sard
from zoo.cache import REPOSITORY, Feeds

THREADS, RUNS, STARTS = 4, 1000, 3


def on_device(array: Any) -> sard.OrtValue:
    return sard.OrtValue.ortvalue_from_numpy(array, "cuda")


def bind(session: sard.InferenceSession, feeds: Feeds) -> sard.IOBinding:
    binding = session.io_binding()
    for name, array in feeds.items():
        binding.bind_ortvalue_input(name, on_device(array))
    for output in session.get_outputs():
        binding.bind_output(output.name, "cuda")
    return binding


def fix_outputs(session: sard.InferenceSession, binding: sard.IOBinding) -> list[sard.OrtValue]:
    """Has later runs fill the outputs of the last."""
    outputs = binding.get_outputs()
    for output, value in zip(session.get_outputs(), outputs, strict=True):
        binding.bind_ortvalue_output(output.name, value)
    return outputs


def open_session(path: Path, cache: Path, **more: object) -> sard.InferenceSession:
    settings = {"precision": "fp16", "gpu_cache": cache} | more
    options = {name: str(value) for name, value in settings.items()}
    return sard.InferenceSession(path, providers=[("CUDAExecutionProvider", options)])


def throughput(path: Path, feeds: Feeds, threads: int) -> float:
    """Runs a second. The threads start together, and so capture their graphs at the same time."""
    session = open_session(path, path.parent / "cache")
    expected = session.run(None, feeds)[0]
    together = threading.Barrier(threads)

    def serve(binding: sard.IOBinding) -> tuple[float, float]:
        together.wait()
        for _ in range(RUNS // 10):
            session.run_with_iobinding(binding)
        output = fix_outputs(session, binding)[0]
        together.wait()
        start = time.perf_counter()
        for _ in range(RUNS):
            session.run_with_iobinding(binding)
        end = time.perf_counter()
        np.testing.assert_allclose(output.numpy(), expected, atol=4e-3 * np.abs(expected).max())
        return start, end

    with ThreadPoolExecutor(threads) as pool:
        starts, ends = zip(
            *pool.map(serve, [bind(session, feeds) for _ in range(threads)]), strict=True
        )
    return threads * RUNS / float(max(ends) - min(starts))


def time_start(path: Path, feeds: Feeds) -> float:
    engine = path.with_name("engine.onnx")
    shapes = ",".join(f"{name}:{'x'.join(map(str, x.shape))}" for name, x in feeds.items())
    saving = {"trt_dump_ep_context_model": 1, "trt_ep_context_file_path": engine}
    saved = open_session(path, path.parent / "cache", shapes_opt=shapes, **saving)
    arrays: dict[str, Any] = feeds | {"expected": saved.run(None, feeds)[0]}
    np.savez(engine.with_suffix(".npz"), **arrays)
    command = [sys.executable, "-m", __name__, str(engine)]
    return statistics.median(
        float(subprocess.check_output(command, cwd=REPOSITORY)) for _ in range(STARTS)
    )


def time_serving(path: Path, feeds: Feeds) -> dict[str, float]:
    gain = throughput(path, feeds, THREADS) / throughput(path, feeds, 1)
    return {"start": time_start(path, feeds), "threads": gain}


def main(engine: Path) -> None:
    feeds = dict(np.load(engine.with_suffix(".npz")))
    expected = feeds.pop("expected")
    on_device(np.zeros(1))  # The clock starts once the driver has.
    start = time.perf_counter()
    session = open_session(engine, engine.parent / "empty")
    answer = session.run(None, feeds)[0]
    print(time.perf_counter() - start)
    np.testing.assert_array_equal(answer, expected)
    if compiled := session.get_counters()["kernels_compiled"]:
        sys.exit(f"the engine compiled {compiled} kernels")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
