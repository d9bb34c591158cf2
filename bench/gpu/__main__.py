"""Prints the table of docs/gpu.md, and fails if an answer is wrong or a goal is missed."""

import argparse
import multiprocessing
import os
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch

import sard
from bench.gpu.measure import Row, measure
from bench.gpu.serving import THREADS

BATCHES = {"resnet50": (1, 32), "bert": (1, 32), "vit": (1, 32), "gpt2": (1,)}
HEADING = """| Model | Batch | Sard, ms | Eager, ms | torch.compile, ms | Cosine | First answer, s |
|---|---|---|---|---|---|---|"""


def report(name: str, batch: int, row: Row) -> None:
    times = " | ".join(f"{row[column]:.3f}" for column in ("sard", "eager", "compiled"))
    print(f"| {name} | {batch} | {times} | {row['cosine']:.5f} | {row['first']:.1f} |")
    if "growing" in row:
        print(
            f"\nWith a growing cache a step takes {row['growing']:.3f} ms, which is "
            f"{row['growing'] / row['sard']:.2f} times as long, "
            f"and {row['replayed']:.0%} of the steps replay a graph.\n"
        )
    if "start" in row:
        print(
            f"\nFrom an engine file it answers in {row['start']:.3f} s, with the same bits and "
            f"no kernel compiled. {THREADS} threads have {row['threads']:.2f} times the throughput "
            "of one.\n"
        )


def shortfalls(row: Row) -> list[str]:
    goals = {
        "is not ahead of both peers": row["sard"] < min(row["eager"], row["compiled"]),
        "takes 5 s or more to build": row["first"] < 5,
        "is slow with a growing cache": row.get("growing", 0) <= 1.5 * row["sard"],
        "replays under 90% of its steps": row.get("replayed", 1) >= 0.9,
        "takes over 0.3 s from an engine file": row.get("start", 0) <= 0.3,
        f"gains less than 2 times from {THREADS} threads": row.get("threads", 2) >= 2,
    }
    return [goal for goal, is_met in goals.items() if not is_met]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.gpu", description=__doc__)
    parser.add_argument("models", nargs="*", help=f"of {', '.join(BATCHES)}; the default is all")
    names = parser.parse_args().models or list(BATCHES)
    if unknown := set(names) - set(BATCHES):
        parser.error(f"unknown models: {', '.join(sorted(unknown))}")
    # The Sard in the build folder does not lie beside NVIDIA's packages, as an installed one does.
    os.environ.setdefault("SARD_CUDA_PATH", str(Path(torch.__file__).parent.parent / "nvidia"))
    if sard.get_device() != "GPU":
        sys.exit("this benchmark needs an NVIDIA GPU; `sard doctor` says what is missing")

    cases = [(name, batch) for name in names for batch in BATCHES[name]]
    context = multiprocessing.get_context("spawn")
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, fp16\n\n{HEADING}")
    with (
        tempfile.TemporaryDirectory() as folder,
        context.Manager() as manager,
        ProcessPoolExecutor(len(cases), context) as pool,
    ):
        shared = Path(folder), manager.Barrier(len(cases)), manager.Lock()
        jobs = [pool.submit(measure, name, batch, *shared) for name, batch in cases]
        misses = []
        for (name, batch), job in zip(cases, jobs, strict=True):
            if failure := job.exception():
                misses.append(f"{name} at batch {batch} failed: {failure!r}")
                continue
            report(name, batch, job.result())
            misses += [f"{name} at batch {batch} {miss}" for miss in shortfalls(job.result())]
    print(*misses, sep="\n")
    return bool(misses)


if __name__ == "__main__":
    sys.exit(main())
