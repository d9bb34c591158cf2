"""How Sard and ONNX Runtime scale with threads. Weights are random, so nothing is downloaded."""

import multiprocessing
import os
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from bench.measure import lower_quartile
from bench.runtimes import REFERENCE, RUNTIMES, SARD
from zoo import Feeds
from zoo.agreement import check_outputs

ROUNDS, SECONDS = 2, 0.4

# For each model, its inputs and ONNX Runtime's outputs.
Cases = dict[Path, tuple[Feeds, Any]]


def export_models(folder: Path) -> Cases:
    """The imports are late, since every process that times a runtime imports this module."""
    import torch
    import torchvision
    import transformers

    from zoo.recipes.exporting import Axes, export

    image = {"image": torch.randn(1, 3, 224, 224).numpy()}
    small = {"hidden_size": 384, "num_hidden_layers": 6, "intermediate_size": 1536}
    models = {
        "ResNet-50": (torchvision.models.resnet50(), image),
        "MobileNetV2": (torchvision.models.mobilenet_v2(), image),
    }
    for module, _ in models.values():  # So that the activations neither vanish nor grow.
        torch.optim.swa_utils.update_bn([torch.randn(8, 3, 224, 224)], module)
    for name, sizes, length in (("MiniLM's size", small, 32), ("BERT-base", {}, 128)):
        tokens = {"input_ids": torch.randint(1, 30000, (1, length)).numpy()}
        models[name] = transformers.BertModel(transformers.BertConfig(**sizes)), tokens

    def call(module: Any, tensor: Any) -> tuple[Any]:
        return (module(tensor)[0],)

    cases: Cases = {}
    for name, (module, feeds) in models.items():
        path = folder / f"{name}.onnx"
        inputs: Axes = {input_name: {} for input_name in feeds}
        export(path, "torchscript", module, feeds, inputs=inputs, outputs={"y": {}}, call=call)
        cases[path] = feeds, RUNTIMES[REFERENCE]()(path, 1)(feeds)
    return cases


def time_models(runtime: str, threads: int, cases: Cases) -> list[float]:
    times = []
    for path, (feeds, expected) in cases.items():
        run = partial(RUNTIMES[runtime]()(path, threads), feeds)
        check_outputs(run(), expected, f"{path.stem} on {runtime}")
        times.append(lower_quartile(run, SECONDS))
        del run  # Its threads must not spin beside the next model's.
    return times


def main() -> None:
    context, cores = multiprocessing.get_context("spawn"), len(os.sched_getaffinity(0))
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool,
    ):
        cases = pool.submit(export_models, Path(folder)).result()
        print("Milliseconds for Sard / ONNX Runtime\n")
        print("| Threads |", " | ".join(path.stem for path in cases), "|")
        print("|--:|" + "---|" * len(cases))
        for threads in (1 << power for power in range(cores.bit_length())):
            rounds: dict[str, list[list[float]]] = {SARD: [], REFERENCE: []}
            for runtime in [*rounds] * ROUNDS:
                rounds[runtime].append(pool.submit(time_models, runtime, threads, cases).result())
            best = [map(min, *times) for times in rounds.values()]
            cells = (
                f"{1e3 * ours:.3g} / {1e3 * theirs:.3g}" for ours, theirs in zip(*best, strict=True)
            )
            print(f"| {threads} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
