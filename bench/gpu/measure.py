"""Times one model at one batch size: wall-clock time from the call until the GPU has finished."""

import copy
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

import sard
from bench.gpu.models import SUBJECTS, Subject, decoding_feeds
from zoo.cache import Feeds
from zoo.decoding import PAST, PRESENT

WARM_UPS, RUNS, PROMPT, GENERATED = 20, 200, 20, 200
LEAST_COSINE = 0.999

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
    module = copy.deepcopy(subject.module).half().to(memory_format=torch.channels_last)
    halves = subject.favour(*(x.half() if x.is_floating_point() else x for x in inputs))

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


def on_device(array: Any) -> sard.OrtValue:
    return sard.OrtValue.ortvalue_from_numpy(array, "cuda")


def bind(session: sard.InferenceSession, feeds: Feeds) -> sard.IOBinding:
    binding = session.io_binding()
    for name, array in feeds.items():
        binding.bind_ortvalue_input(name, on_device(array))
    for output in session.get_outputs():
        binding.bind_output(output.name, "cuda")
    return binding


def open_session(path: Path, cache: Path) -> sard.InferenceSession:
    options = sard.SessionOptions()
    for name, value in {"device": "cuda", "precision": "fp16", "gpu_cache": str(cache)}.items():
        options.add_session_config_entry(f"sard.{name}", value)
    return sard.InferenceSession(path, options)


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


def time_sard(path: Path, feeds: Feeds, expected: list[Any]) -> Row:
    start = time.perf_counter()
    session = open_session(path, path.parent / "cache")
    binding = bind(session, feeds)
    session.run_with_iobinding(binding)
    row = {"first": time.perf_counter() - start}
    outputs = binding.get_outputs()
    for output, value in zip(session.get_outputs(), outputs, strict=True):
        binding.bind_ortvalue_output(output.name, value)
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
        peers = pytorch_peers(subject, inputs, expected)
    finally:
        all_ready.wait()
    with turn:
        row = time_sard(path, feeds, expected)
        return row | {peer: median_milliseconds(run) for peer, run in peers.items()}
