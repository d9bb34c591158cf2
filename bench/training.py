"""Times a training step of small transformers on the CPU, optimiser included, beside eager PyTorch.

Usage: python -m bench.training [--threads N] [--seconds S] [MODEL]...
"""

import argparse
import copy
import statistics
from collections.abc import Callable
from time import perf_counter
from typing import Any

import torch
import transformers

import sard.torch
from bench.report import duration
from zoo.trainable import trainable

BATCH, LENGTH, WORDS = 8, 128, 8192
SIZES = {"hidden_size": 256, "num_hidden_layers": 4, "num_attention_heads": 4}
MODELS = {
    "bert": {"vocab_size": WORDS, "intermediate_size": 1024},
    "gpt2": {"vocab_size": WORDS},
    "llama": {"vocab_size": WORDS, "intermediate_size": 688, "num_key_value_heads": 2},
    "vit": {"intermediate_size": 1024, "image_size": 88, "patch_size": 8, "num_labels": 10},
}
FEWEST_STEPS = 5


def make_batch(name: str) -> dict[str, torch.Tensor]:
    if name == "vit":
        return {"pixel_values": torch.randn(BATCH, 3, 88, 88), "labels": torch.randint(10, [BATCH])}
    words = torch.randint(WORDS, (BATCH, LENGTH))
    return {"input_ids": words, "labels": words}


def make_step(model: Any, batch: dict[str, torch.Tensor]) -> Callable[[], float]:
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)

    def step() -> float:
        optimizer.zero_grad()
        loss = model(**batch).loss
        loss.backward()
        optimizer.step()
        return float(loss.detach())

    return step


def check(eager: Any, fast: Any, losses: list[float], dropout: float) -> None:
    """Compares a first step. With dropout, each side has masks of its own."""
    if abs(losses[1] / losses[0] - 1) > (0.1 if dropout else 1e-4):
        raise SystemExit(f"Sard's loss is {losses[1]}, and eager's {losses[0]}")
    expected, actual = (
        torch.cat([parameter.grad.flatten() for parameter in model.parameters()])
        for model in (eager, fast)
    )
    if not dropout and (actual - expected).abs().max() > 1e-4 * expected.abs().max():
        raise SystemExit("Sard's gradients differ from eager's")


def prepare(name: str, dropout: float) -> list[Callable[[], float]]:
    """Eager's step and Sard's, checked and warm."""
    torch.manual_seed(0)
    eager, batch = trainable(name, dropout, **SIZES, **MODELS[name]), make_batch(name)
    fast = sard.torch.accelerate(copy.deepcopy(eager))
    steps = [make_step(model, batch) for model in (eager, fast)]
    check(eager, fast, [step() for step in steps], dropout)
    return steps


def time_in_turn(steps: list[Callable[[], float]], seconds: float) -> list[float]:
    """Medians. A turn's first step is not counted, since the other has just filled the caches."""
    samples: list[list[float]] = [[] for _ in steps]
    deadline = perf_counter() + seconds
    while len(samples[0]) < FEWEST_STEPS or perf_counter() < deadline:
        for step, times in zip(steps, samples, strict=True):
            step()
            for _ in range(FEWEST_STEPS):
                started = perf_counter()
                step()
                times.append(perf_counter() - started)
    return list(map(statistics.median, samples))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(MODELS), help=", ".join(MODELS))
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--seconds", type=float, default=10, help="for each row")
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    transformers.logging.set_verbosity_error()
    print("| Model | Dropout | Sard | Eager | Ratio |\n| --- | --: | --: | --: | --: |")
    for name in arguments.models:
        for dropout in (0.0, 0.1):
            eager, fast = time_in_turn(prepare(name, dropout), arguments.seconds)
            times = f"{duration(fast)} | {duration(eager)}"
            print(f"| {name} | {dropout} | {times} | {eager / fast:.2f} |", flush=True)


if __name__ == "__main__":
    main()
