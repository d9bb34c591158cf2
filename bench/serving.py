"""What a server sees of MiniLM, beside ONNX Runtime: callers at once, memory held, and idling.

Usage: python -m bench.serving
"""

import os
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from time import perf_counter

from bench.measure import Job, check, isolated, memory
from bench.runtimes import REFERENCE, RUNTIMES, SARD
from zoo import fetch

MODEL = "minilm"
SMALL, LARGE = (1, 32), (24, 512)
ROUNDS, ROUND_SECONDS = 7, 0.25
SMALL_REQUESTS, SLOW_REQUESTS, REQUESTS_A_SECOND = 300, 40, 20


def sized(job: Job, shape: tuple[int, int]) -> Job:
    return replace(job, sizes={name: dict(enumerate(shape)) for name in fetch(job.model).feeds()})


def second_caller_gain(job: Job) -> float:
    """Two callers' throughput over one's, each at one thread. The median of some turns."""
    run, feeds = RUNTIMES[job.runtime]()(fetch(job.model).path, 1), job.feeds()

    def call_for_a_while(_: int) -> float:
        count, started = 0, perf_counter()
        while (elapsed := perf_counter() - started) < ROUND_SECONDS:
            run(feeds)
            count += 1
        return count / elapsed

    with ThreadPoolExecutor(2) as pool:

        def throughput(callers: int) -> float:
            return sum(pool.map(call_for_a_while, range(callers)))

        throughput(2)
        return statistics.median(throughput(2) / throughput(1) for _ in range(ROUNDS))


def megabytes_held(job: Job) -> float:
    """What one large request leaves behind, after many small ones."""
    run = RUNTIMES[job.runtime]()(fetch(job.model).path, job.threads)
    small, large = job.feeds(), sized(job, LARGE).feeds()
    run(small)
    before = memory("VmRSS")
    run(large)
    for _ in range(SMALL_REQUESTS):
        run(small)
    return (memory("VmRSS") - before) / 1e6


def thread_clocks() -> list[int]:
    """Linux's clock of processor time for each thread. The process's own lags by up to a tick for
    a thread that is running, which would count its work as idling."""
    return [~int(thread) << 3 | 6 for thread in os.listdir("/proc/self/task")]


def idle_milliseconds(job: Job) -> float:
    """The processor time that passes between one request and the next."""
    run, feeds = RUNTIMES[job.runtime]()(fetch(job.model).path, job.threads), job.feeds()
    run(feeds)
    clocks, spent = thread_clocks(), 0.0
    for _ in range(SLOW_REQUESTS):
        due = perf_counter() + 1 / REQUESTS_A_SECOND
        run(feeds)
        spent -= sum(map(time.clock_gettime, clocks))
        time.sleep(max(due - perf_counter(), 0))
        spent += sum(map(time.clock_gettime, clocks))
    return 1e3 * spent / SLOW_REQUESTS


MEASURES = [
    ("Two callers' throughput over one's", second_caller_gain, "1.8 or more"),
    ("MB held after one 24x512 request and 300 small ones", megabytes_held, "under 30"),
    ("Idle processor time for each of 20 requests a second, ms", idle_milliseconds, "under 1"),
]


def main() -> None:
    jobs = [sized(Job(runtime, MODEL, 2, {}), SMALL) for runtime in (SARD, REFERENCE)]
    isolated(check, jobs[0])
    print("| MiniLM | Sard | ORT | Target |\n| --- | --: | --: | --- |")
    for title, measure, target in MEASURES:
        ours, theirs = (isolated(measure, job) for job in jobs)
        print(f"| {title} | {ours:.2f} | {theirs:.2f} | {target} |", flush=True)


if __name__ == "__main__":
    main()
