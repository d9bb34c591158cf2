"""Times loading and the first answer from a saved engine, beside ONNX Runtime's from the model.

Usage: python -m bench.engines [MODEL]...
"""

import sys
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory
from time import perf_counter

from bench.measure import Job, isolated
from bench.report import duration
from bench.runtimes import REFERENCE, RUNTIMES, SARD
from zoo import fetch
from zoo.agreement import check_answers

DEFAULT_MODELS = ["resnet50", "bert", "minilm", "llama"]
THREADS, ROUNDS = 2, 3


def save_and_check(engine: Path, job: Job) -> None:
    import sard

    model = fetch(job.model)
    sard.ModelCompiler(sard.SessionOptions(), model.path).compile_to_file(engine)
    check_answers(job.model, model.cases(), RUNTIMES[SARD]()(engine, job.threads))


def time_start(path: Path, job: Job) -> float:
    feeds, load = job.feeds(), RUNTIMES[job.runtime]()
    started = perf_counter()
    run = load(path, job.threads)
    run(feeds)
    return perf_counter() - started


def main(models: list[str]) -> None:
    ratios = []
    print("| Model | Sard's engine | ORT | Ratio |\n| --- | --: | --: | --: |")
    for model in models:
        ours, theirs = (Job(runtime, model, THREADS, {}) for runtime in (SARD, REFERENCE))
        with TemporaryDirectory() as folder:
            engine = Path(folder, "engine.onnx")
            isolated(partial(save_and_check, engine), ours)
            saved, plain = (
                min(isolated(partial(time_start, path), job) for _ in range(ROUNDS))
                for path, job in [(engine, ours), (fetch(model).path, theirs)]
            )
        ratios.append(plain / saved)
        print(f"| {model} | {duration(saved)} | {duration(plain)} | {ratios[-1]:.1f} |")
    print(f"| Geometric mean | | | {geometric_mean(ratios):.1f} |")


if __name__ == "__main__":
    main(sys.argv[1:] or DEFAULT_MODELS)
