"""Times one model at one batch size: wall-clock time from the call until the GPU has finished."""

import copy
import json
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

import sard
from bench.gpu.models import SUBJECTS, Subject, decoding_feeds
from bench.gpu.serving import bind, fix_outputs, on_device, open_session, time_serving
from zoo.cache import Feeds
from zoo.decoding import PAST, PRESENT

WARM_UPS, RUNS, PROMPT, GENERATED = 20, 200, 20, 200
LEAST_COSINE = 0.999
SERVED = "bert", 1

Row = dict[str, float]


def median_milliseconds(run: Callable[[], Any]) -> float:
    times = []
    for _ in range(WARM_UPS + RUNS):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times[WARM_UPS:])


def check(who: str, outputs: list[Any], expected: list[Any]) -> float:
    """The lowest cosine of any output with PyTorch's in fp32."""
    cosines = [
        float(torch.cosine_similarity(got.double().flatten(), want.double().flatten(), dim=0))
        for got, want in zip(outputs, expected, strict=True)
    ]
    if not all(cosine >= LEAST_COSINE for cosine in cosines):
        raise AssertionError(f"the answers of {who} have cosines of {cosines}")
    return min(cosines)


def pytorch_peers(subject: Subject, inputs: list[Any], expected: list[Any]) -> dict[str, Any]:
    module = copy.deepcopy(subject.module).half().to(memory_format=subject.memory_format)
    halves = subject.favour(*(x.half() if x.is_floating_point() else x for x in inputs))
    for tensor in halves:  # As Sard's are bound once, they need not be copied for each replay.
        torch._dynamo.mark_static_address(tensor)

    def finished(function: Callable[..., Any]) -> Callable[[], Any]:
        def run() -> Any:
            outputs = function(module, *halves)
            torch.cuda.synchronize()
            return outputs

        return run

    compiled = torch.compile(subject.call, mode="reduce-overhead")
    peers = {"eager": finished(subject.call), "compiled": finished(compiled)}
    for name, run in peers.items():
        check(name, run(), expected)
    return peers


def time_generation(session: sard.InferenceSession) -> Row:
    """A session's first generation, in which no step has the shapes of another."""
    binding = bind(session, decoding_feeds(1, cached=0, length=PROMPT))
    session.run_with_iobinding(binding)
    times = []
    for cached in range(PROMPT, PROMPT + GENERATED):
        logits, *cache = binding.get_outputs()
        for output, value in zip(session.get_outputs()[1:], cache, strict=True):
            binding.bind_ortvalue_input(output.name.replace(PRESENT, PAST), value)
        feeds = {
            "input_ids": logits.numpy()[:, -1:].argmax(-1),
            "attention_mask": np.ones((1, cached + 1), np.int64),
            "position_ids": np.array([[cached]]),
        }
        for name, array in feeds.items():
            binding.bind_ortvalue_input(name, on_device(array))
        start = time.perf_counter()
        session.run_with_iobinding(binding)
        times.append(time.perf_counter() - start)
    replayed = session.get_counters()["graph_replays"] / GENERATED
    return {"growing": 1e3 * statistics.median(times), "replayed": replayed}


def check_exactly(path: Path, feeds: Feeds) -> None:
    """In fp32 without TF32, every step is on the GPU, and the answers are the CPU's."""
    options = sard.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(path.parent / "trace")
    settings = {"use_tf32": 0, "gpu_cache": str(path.parent / "exact")}
    gpu = sard.InferenceSession(path, options, [("CUDAExecutionProvider", settings)])
    cpu = sard.InferenceSession(path, providers=["CPUExecutionProvider"])
    for got, want in zip(gpu.run(None, feeds), cpu.run(None, feeds), strict=True):
        np.testing.assert_allclose(got, want, rtol=0, atol=1e-4 * np.abs(want).max())
    events = json.loads(Path(gpu.end_profiling()).read_text())
    places = {event["args"]["provider"] for event in events if event["cat"] == "Node"}
    if places != {"CUDAExecutionProvider"}:
        raise AssertionError(f"its steps run on {places}")


def time_sard(path: Path, feeds: Feeds, expected: list[Any]) -> Row:
    start = time.perf_counter()
    session = open_session(path, path.parent / "cache")
    binding = bind(session, feeds)
    session.run_with_iobinding(binding)
    row = {"first": time.perf_counter() - start}
    outputs = fix_outputs(session, binding)
    row["sard"] = median_milliseconds(lambda: session.run_with_iobinding(binding))
    row["cosine"] = check("Sard", [torch.from_dlpack(value) for value in outputs], expected)
    if any(name.startswith(PAST) for name in feeds):
        row |= time_generation(open_session(path, path.parent / "cache"))
    return row


def measure(name: str, batch: int, folder: Path, all_ready: Any, turn: Any) -> Row:
    """Prepares alongside the other processes, and is timed alone once all of them are ready."""
    try:
        torch.manual_seed(0)
        torch.set_num_threads(2)
        torch.backends.cudnn.benchmark = True
        subject = SUBJECTS[name]()
        path = folder / f"{name}-{batch}" / "model.onnx"
        path.parent.mkdir()
        subject.export(path)
        torch.set_grad_enabled(False)
        feeds = subject.feeds(batch)
        inputs = [torch.from_numpy(array).cuda() for array in feeds.values()]
        expected = list(subject.call(subject.module.eval().cuda(), *inputs))
        check_exactly(path, feeds)
        peers = pytorch_peers(subject, inputs, expected)
    finally:
        all_ready.wait()
    with turn:
        row = time_sard(path, feeds, expected)
        if (name, batch) == SERVED:
            row |= time_serving(path, feeds)
        return row | {peer: median_milliseconds(run) for peer, run in peers.items()}
