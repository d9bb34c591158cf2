"""The measurements. Each runs in a fresh process, so that no runtime disturbs another."""

import multiprocessing
import random
import re
import statistics
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import TypeVar

import numpy as np

from bench.runtimes import RUNTIMES
from zoo import Feeds, fetch
from zoo.agreement import check_answers

Result = TypeVar("Result")

# Quick calls are timed in groups that last this long, so that the clock's own cost vanishes.
SHORTEST_SAMPLE_SECONDS = 0.001
FEWEST_SAMPLES = 5
UNSEEN_LENGTHS = range(8, 65)


@dataclass(frozen=True)
class Job:
    runtime: str
    model: str
    threads: int
    # For each input that is to be resized, the size of each axis that changes.
    sizes: dict[str, dict[int, int]]

    def feeds(self) -> Feeds:
        """The model's default inputs, repeated or cut to the job's sizes."""
        feeds = fetch(self.model).feeds()
        for name, sizes in self.sizes.items():
            for axis, size in sizes.items():
                feeds[name] = feeds[name].take(np.arange(size), axis, mode="wrap")
        return feeds


@dataclass(frozen=True)
class Figures:
    run_seconds: float
    start_seconds: float
    peak_bytes: int

    def best(self, other: "Figures") -> "Figures":
        return Figures(
            min(self.run_seconds, other.run_seconds),
            min(self.start_seconds, other.start_seconds),
            min(self.peak_bytes, other.peak_bytes),
        )


def isolated(task: Callable[[Job], Result], job: Job) -> Result:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(task, job).result()


def check(job: Job) -> None:
    """Raises unless the runtime is right on the inputs to be timed, and on the model's others."""
    model = fetch(job.model)
    run = RUNTIMES[job.runtime]()(model.path, job.threads)
    cases = model.cases() | ({"resized": job.feeds()} if job.sizes else {})
    check_answers(job.model, cases, run)


def time_runs(seconds: float, job: Job) -> Figures:
    path, feeds, load = fetch(job.model).path, job.feeds(), RUNTIMES[job.runtime]()
    bytes_before = memory("VmRSS")
    started = perf_counter()
    run = partial(load(path, job.threads), feeds)
    run()
    start_seconds = perf_counter() - started
    return Figures(lower_quartile(run, seconds), start_seconds, memory("VmHWM") - bytes_before)


def lower_quartile(run: Callable[[], object], seconds: float) -> float:
    warm_up = _samples(run, 1, seconds / 5, 2)
    group = max(1, round(SHORTEST_SAMPLE_SECONDS / min(warm_up)))
    samples = sorted(_samples(run, group, seconds, FEWEST_SAMPLES))
    return samples[len(samples) // 4]


def unseen_length_cost(job: Job) -> float:
    """The median time of a text encoder's first run at a length, over that of its second."""
    run = RUNTIMES[job.runtime]()(fetch(job.model).path, job.threads)
    feeds = job.feeds()
    _samples(partial(run, feeds), 1, 0.1, 2)
    seen = next(iter(feeds.values())).shape[1]
    lengths = [length for length in UNSEEN_LENGTHS if length != seen]
    random.Random(0).shuffle(lengths)
    ratios = []
    for length in lengths:
        resized = {name: feeds[name].take(np.arange(length), 1, mode="wrap") for name in feeds}
        first, second = _samples(partial(run, resized), 1, 0, 2)
        ratios.append(first / second)
    return statistics.median(ratios)


def _samples(run: Callable[[], object], group: int, seconds: float, fewest: int) -> list[float]:
    samples: list[float] = []
    deadline = perf_counter() + seconds
    while len(samples) < fewest or perf_counter() < deadline:
        started = perf_counter()
        for _ in range(group):
            run()
        samples.append((perf_counter() - started) / group)
    return samples


def memory(field: str) -> int:
    kilobytes = re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kilobytes[0]) * 1024
