"""Times a training step under bf16 autocast, with AdamW: the GPU table of docs/training.md."""

import argparse
import copy
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import torch

import sard.torch
from zoo.trainable import trainable

WARM_UPS, ROUNDS, STEPS_PER_ROUND = 8, 5, 10
LEAST_COSINE, LOSS_TOLERANCE = 0.999, 0.02

Batch = dict[str, torch.Tensor]


def text(model: Any, size: int, length: int) -> Batch:
    tokens = torch.randint(model.config.vocab_size, (size, length))
    return {"input_ids": tokens, "labels": tokens}


def gpt2() -> tuple[Any, Batch]:
    model = trainable("gpt2", use_cache=False)
    return model, text(model, 8, 512)


def bert() -> tuple[Any, Batch]:
    model, lengths = trainable("bert"), torch.randint(64, 129, (32, 1))
    return model, text(model, 32, 128) | {"attention_mask": (torch.arange(128) < lengths).long()}


def llama() -> tuple[Any, Batch]:
    model = trainable(
        "llama",
        hidden_size=1024,
        intermediate_size=2816,
        num_hidden_layers=8,
        num_attention_heads=8,
        num_key_value_heads=2,
        use_cache=False,
    )
    return model, text(model, 4, 1024)


def vit() -> tuple[Any, Batch]:
    batch = {"pixel_values": torch.randn(32, 3, 224, 224), "labels": torch.randint(1000, (32,))}
    # Otherwise the model sets its problem type in the first step, and the second compiles again.
    return trainable("vit", num_labels=1000, problem_type="single_label_classification"), batch


MODELS = {"gpt2": gpt2, "bert": bert, "llama": llama, "vit": vit}
CONTENDERS: dict[str, Callable[[Any], Any]] = {
    "eager": lambda model: model,
    "sard": sard.torch.accelerate,
    "compile": torch.compile,
    "reduce-overhead": lambda model: torch.compile(model, mode="reduce-overhead"),
}
PEERS = list(CONTENDERS)[2:]


class Result(NamedTuple):
    milliseconds: float
    first_seconds: float
    peak_bytes: int
    loss: float  # After warming up.


def make(name: str) -> tuple[Any, Batch]:
    torch.manual_seed(0)
    with torch.device("cuda"):
        return MODELS[name]()


def backward(model: Any, batch: Batch) -> Any:
    with torch.autocast("cuda", torch.bfloat16):
        loss = model(**batch).loss
    loss.backward()
    return loss.detach()


def stepper(model: Any, batch: Batch) -> Callable[[], Any]:
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5, fused=True)

    def step() -> Any:
        loss = backward(model, batch)
        optimizer.step()
        optimizer.zero_grad()
        return loss

    return step


def seconds_for(step: Callable[[], Any], count: int) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(count):
        step()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / count


def memory_beside_pytorch() -> int:
    free, total = torch.cuda.mem_get_info()
    return int(total - free - torch.cuda.memory_reserved())


def gradient_cosine(name: str) -> float:
    """Between Sard's gradients and those of eager PyTorch in fp32, without dropout."""
    eager, batch = make(name)
    fast = sard.torch.accelerate(copy.deepcopy(eager.eval()))
    eager(**batch).loss.backward()
    backward(fast, batch)
    ours, theirs = (torch.cat([p.grad.flatten() for p in m.parameters()]) for m in (fast, eager))
    return float(torch.cosine_similarity(ours.double(), theirs.double(), dim=0))


def measure(name: str, contender: str) -> Result:
    model, batch = make(name)
    beside_at_start = memory_beside_pytorch()
    step = stepper(CONTENDERS[contender](model), batch)
    first = seconds_for(step, 1)
    loss = statistics.mean(float(step()) for _ in range(WARM_UPS))
    seconds = statistics.median(seconds_for(step, STEPS_PER_ROUND) for _ in range(ROUNDS))
    peak = torch.cuda.max_memory_allocated() + memory_beside_pytorch() - beside_at_start
    return Result(1e3 * seconds, first, peak, loss)


def in_fresh_processes(function: Callable[..., Any], *calls: tuple[str, ...]) -> list[Any]:
    """Makes the calls side by side, starting with empty caches of compiled kernels."""
    with tempfile.TemporaryDirectory() as folder:
        for variable in ("SARD_CACHE", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"):
            os.environ[variable] = folder
        with ProcessPoolExecutor(len(calls), multiprocessing.get_context("spawn")) as pool:
            jobs = [pool.submit(function, *call) for call in calls]
            return [job.result() for job in jobs]


def check_gradients(names: list[str]) -> None:
    cosines = in_fresh_processes(gradient_cosine, *((name,) for name in names))
    for name, cosine in zip(names, cosines, strict=True):
        print(f"Sard's gradients for {name} have a cosine of {cosine:.5f} with float32's")
    if not all(cosine >= LEAST_COSINE for cosine in cosines):
        sys.exit(f"expected at least {LEAST_COSINE}")


def compare(name: str, peers: list[str]) -> None:
    for contender in ["eager", "sard", *peers]:
        [result] = in_fresh_processes(measure, (name, contender))
        if contender == "eager":
            eager = result
        if not abs(result.loss / eager.loss - 1) <= LOSS_TOLERANCE:
            sys.exit(f"{contender} has a loss of {result.loss} for {name}, and eager {eager.loss}")
        print(
            f"| {name} | {contender} | {result.milliseconds:.2f}"
            f" | {eager.milliseconds / result.milliseconds:.2f} | {result.first_seconds:.1f}"
            f" | {result.peak_bytes / 2**30:.2f} |",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.gpu.training", description=__doc__)
    parser.add_argument("models", nargs="*", help=f"of {', '.join(MODELS)}; the default is all")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS, help="beside eager")
    arguments = parser.parse_args()
    if unknown := set(arguments.models) - set(MODELS):
        parser.error(f"unknown models: {', '.join(sorted(unknown))}")
    os.environ.setdefault("SARD_CUDA_PATH", str(Path(torch.__file__).parent.parent / "nvidia"))
    if not torch.cuda.is_available():
        sys.exit("this benchmark needs an NVIDIA GPU, and a PyTorch that can use it")
    names = arguments.models or list(MODELS)
    check_gradients(names)
    print(f"\n{torch.cuda.get_device_name()}, PyTorch {torch.__version__}\n")
    print("| Model | | Step, ms | Speed-up | First step, s | Peak, GiB |\n" + "|---" * 6 + "|")
    for name in names:
        compare(name, arguments.peers)


if __name__ == "__main__":
    main()
