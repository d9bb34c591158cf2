"""Times Sard beside its peers, after checking every runtime's answers."""

import argparse
import json
import platform
import re
import sys
from dataclasses import asdict, astuple, replace
from functools import partial
from importlib import metadata
from pathlib import Path
from statistics import median

import onnx

from bench import measure, report
from bench.measure import Job, isolated
from bench.report import Row
from bench.runtimes import REFERENCE, RUNTIMES, SARD, applies
from bench.workload import Limits, count_work, measure_limits
from zoo import MODELS, fetch
from zoo.catalogue import UNTUNED
from zoo.decoding import PAST

_CORE = ["resnet50", "mobilenet-v2", "vit", "bert", "minilm"]
_MAIN = [*_CORE, "llama", "llama-int4", "bert-int8", "resnet50-qdq", "lightgbm", "perceptron"]
_OTHERS = [name for name in MODELS if name not in _MAIN and name not in UNTUNED]
GROUPS = {"core": _CORE, "main": _MAIN, "untuned": [*UNTUNED], "others": _OTHERS}

# The names that the zoo's models give to the axes that --batch and --length change.
_BATCH_NAMES = ("batch", "batch_size")
_LENGTH_NAMES = ("length", "sequence_length", "encoder_sequence_length")
_UNSEEN_LENGTH_MODEL = "minilm"


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    add = parser.add_argument
    peers = [runtime for runtime in RUNTIMES if runtime not in (SARD, REFERENCE)]
    add("models", nargs="*", help=f"names from `python -m zoo`, or {', '.join(GROUPS)} (main)")
    add("--threads", type=positive, default=2, help="threads for each runtime (2)")
    add("--batch", type=positive, help="repeat or cut the inputs to this batch size")
    add("--length", type=positive, help="repeat or cut sequences to this length")
    add("--rounds", type=positive, help="processes for each runtime and model (3)")
    add("--seconds", type=float, help="time spent on runs in each process (1.5)")
    add("--peers", nargs="*", choices=peers, help="peers besides ONNX Runtime (all)")
    add("--quick", action="store_true", help="one short round, beside ONNX Runtime alone")
    add("--json", type=Path, metavar="FILE", help="also write the figures as JSON")
    add("--chart", type=Path, metavar="FILE", help="also draw the ratios as SVG")
    parser.set_defaults(rounds=3, seconds=1.5, peers=peers)
    if parser.parse_args().quick:
        parser.set_defaults(rounds=1, seconds=0.7, peers=[])

    arguments = parser.parse_args()
    chosen = arguments.models or ["main"]
    arguments.models = [name for choice in chosen for name in GROUPS.get(choice, [choice])]
    if unknown := [name for name in arguments.models if name not in MODELS]:
        parser.error(f"no model named {', '.join(unknown)}; `python -m zoo` lists them")
    return arguments


def resized_axes(model: str, batch: int | None, length: int | None) -> dict[str, dict[int, int]]:
    """The axes to change in each input. A model with a cache keeps its length."""
    if not batch and not length:
        return {}
    inputs = onnx.load(fetch(model).path, load_external_data=False).graph.input
    wanted = dict.fromkeys(_BATCH_NAMES, batch)
    if not any(argument.name.startswith(PAST) for argument in inputs):
        wanted |= dict.fromkeys(_LENGTH_NAMES, length)
    sizes: dict[str, dict[int, int]] = {}
    for argument in inputs:
        for axis, dimension in enumerate(argument.type.tensor_type.shape.dim):
            # The converters for classical models leave the batch axis without a name.
            unnamed = dimension.WhichOneof("value") is None and axis == 0
            if size := batch if unnamed else wanted.get(dimension.dim_param):
                sizes.setdefault(argument.name, {})[axis] = size
    return sizes


def benchmark(model: str, arguments: argparse.Namespace) -> Row:
    sizes = resized_axes(model, arguments.batch, arguments.length)
    runtimes = [SARD, REFERENCE, *arguments.peers]
    jobs = [Job(runtime, model, arguments.threads, sizes) for runtime in runtimes]
    jobs = [job for job in jobs if applies(job.runtime, fetch(model).path)]
    row = Row(model, isolated(count_work, jobs[0]))
    for job in jobs:
        try:
            if job.runtime != REFERENCE:
                isolated(measure.check, job)
        except Exception as error:  # Whatever a runtime raises, the others still get their turn.
            row.failures[job.runtime] = " ".join(str(error).split())[:300]
    for _ in range(arguments.rounds):
        for job in jobs:
            if job.runtime not in row.failures:
                figures = isolated(partial(measure.time_runs, arguments.seconds), job)
                row.figures[job.runtime] = figures.best(row.figures.get(job.runtime, figures))
    return row


def unseen_length_costs(arguments: argparse.Namespace) -> dict[str, float]:
    job = Job(SARD, _UNSEEN_LENGTH_MODEL, arguments.threads, {})
    costs: dict[str, list[float]] = {SARD: [], REFERENCE: []}
    for _ in range(arguments.rounds):
        for runtime, rounds in costs.items():
            rounds.append(isolated(measure.unseen_length_cost, replace(job, runtime=runtime)))
    return {runtime: median(rounds) for runtime, rounds in costs.items()}


def describe_setting(arguments: argparse.Namespace) -> str:
    names = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    parts = [names[0] if names else platform.machine(), f"{arguments.threads} threads"]
    parts += [f"{axis} {size}" for axis in ("batch", "length") if (size := vars(arguments)[axis])]
    parts += [f"ONNX Runtime {metadata.version(REFERENCE)}"]
    return ", ".join(parts)


def print_report(
    rows: list[Row], arguments: argparse.Namespace, limits: Limits, costs: dict[str, float]
) -> None:
    peers = [peer for peer in arguments.peers if any(peer in row.figures for row in rows)]
    versions = "".join(f", {report.title(peer)} {metadata.version(peer)}" for peer in peers)
    print(f"{describe_setting(arguments)}{versions}.")
    print(
        f"Limits: {limits.float_operations / 1e9:.0f} GFLOP/s in fp32, "
        f"{limits.int8_operations / 1e9:.0f} GOP/s in int8, {limits.bytes_read / 1e9:.1f} GB/s.\n"
    )
    print(report.table(rows, [REFERENCE, *peers], limits), end="\n\n")
    if costs:
        each = ", ".join(f"{report.title(name)} {cost - 1:+.1%}" for name, cost in costs.items())
        print(f"A length not seen before, on {_UNSEEN_LENGTH_MODEL}: {each}.")
    for row in rows:
        for runtime, reason in row.failures.items():
            print(f"{report.title(runtime)} failed on {row.model}: {reason}")


def main() -> int:
    arguments = parse_arguments()
    for model in arguments.models:
        fetch(model)
    limits = measure_limits(arguments.threads)
    rows = []
    for model in arguments.models:
        rows.append(row := benchmark(model, arguments))
        times = (f"{name} {report.duration(it.run_seconds)}" for name, it in row.figures.items())
        print(f"{model}: {', '.join(times)}", file=sys.stderr)
    # Again, since a shared machine may have been busy at first.
    limits = Limits(*map(max, astuple(limits), astuple(measure_limits(arguments.threads))))
    runs_text = any(row.model == _UNSEEN_LENGTH_MODEL and SARD in row.figures for row in rows)
    costs = unseen_length_costs(arguments) if runs_text else {}

    print_report(rows, arguments, limits, costs)
    if arguments.json:
        results = {"limits": asdict(limits), "models": [*map(asdict, rows)], "unseen_length": costs}
        arguments.json.write_text(json.dumps(results, indent=1))
    if arguments.chart:
        arguments.chart.write_text(report.chart(rows, describe_setting(arguments)))
    return int(any(SARD in row.failures for row in rows))


if __name__ == "__main__":
    sys.exit(main())
