"""The least time that a run can take on this machine, from its arithmetic and its bytes."""

import json
import os
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any

import onnx

from bench.measure import Job
from zoo import MODELS, fetch

Shape = list[int]

# An operator's multiply-adds, from the shapes of its first two inputs and its first output.
_MULTIPLY_ADDS: dict[str, Callable[[Shape, Shape, Shape], int]] = {
    "Conv": lambda image, weights, output: prod(output) * prod(weights[1:]),
    "ConvTranspose": lambda image, weights, output: prod(image) * prod(weights[1:]),
    "Gemm": lambda left, right, output: prod(left) * output[-1],
    "MatMul": lambda left, right, output: prod(output) * left[-1],
    # A step multiplies by the input weights, and by recurrent ones as wide as the output.
    **dict.fromkeys(
        ("GRU", "LSTM"),
        lambda steps, weights, output: prod(steps[:2] + weights[:2]) * (steps[2] + output[-1]),
    ),
}


@dataclass(frozen=True)
class Limits:
    """What the machine can do in a second."""

    float_operations: float
    int8_operations: float
    bytes_read: float


@dataclass(frozen=True)
class Workload:
    operations: int
    bytes_read: int
    quantised: bool

    def least_seconds(self, limits: Limits) -> dict[str, float]:
        rate = limits.int8_operations if self.quantised else limits.float_operations
        return {"arithmetic": self.operations / rate, "memory": self.bytes_read / limits.bytes_read}


def measure_limits(threads: int) -> Limits:
    with tempfile.TemporaryDirectory() as folder:
        source, program = Path(__file__).with_name("limits.c"), Path(folder, "limits")
        flags = ["-O2", "-march=native", "-ffp-contract=fast", "-pthread"]
        subprocess.run([os.environ.get("CC", "cc"), *flags, source, "-o", program], check=True)
        return Limits(**json.loads(subprocess.check_output([program, str(threads)])))


def count_work(job: Job) -> Workload:
    feeds, original = job.feeds(), MODELS[job.model].approximates
    operations = 0
    for event in _profile(fetch(original or job.model).path, job):
        details = event.get("args", {})
        if count := _MULTIPLY_ADDS.get(details.get("op_name")):
            tensors = details["input_type_shape"][:2] + details["output_type_shape"][:1]
            operations += 2 * count(*(shape for tensor in tensors for shape in tensor.values()))
    bytes_read = _weight_bytes(fetch(job.model).path) + sum(feed.nbytes for feed in feeds.values())
    return Workload(operations, bytes_read, quantised=original is not None)


def _profile(path: Path, job: Job) -> list[dict[str, Any]]:
    """ONNX Runtime's profile of the graph as written, which holds every node's shapes."""
    import onnxruntime

    with tempfile.TemporaryDirectory() as folder:
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.add_session_config_entry("session.disable_prepacking", "1")
        options.enable_profiling = True
        options.profile_file_prefix = f"{folder}/profile"
        session = onnxruntime.InferenceSession(path, options)
        session.run(None, job.feeds())
        return list(json.loads(Path(session.end_profiling()).read_text()))


def _weight_bytes(path: Path) -> int:
    """Leaves out embedding tables, of which a run reads only a few rows."""
    graph = onnx.load(path, load_external_data=False).graph
    read = {name for node in graph.node if "Gather" not in node.op_type for name in node.input}
    return sum(
        prod(tensor.dims) * onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize
        for tensor in graph.initializer
        if tensor.name in read
    )
