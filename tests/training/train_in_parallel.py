"""Trains a small GPT-2 with DistributedDataParallel, and checks it against one eager process.

Start it with torchrun. It uses NCCL if there is a GPU, and gloo if not.
"""

import copy
import os
import sys
from pathlib import Path

import torch
from torch import distributed
from torch.nn.parallel import DistributedDataParallel

sys.path.extend(map(str, Path(__file__).parents[1:3]))  # The tests, and the repository.
import support.gpu  # noqa: F401
from support.training import assert_close, assert_heavy_work_in_sard, batch_for, transformer

import sard.torch

STEPS, SHARE = 4, 3
USES_GPU = torch.cuda.is_available()
DEVICE = f"cuda:{os.environ['LOCAL_RANK']}" if USES_GPU else "cpu"


def take_step(model, optimizer, step, rows):
    size = SHARE * distributed.get_world_size()
    words = batch_for("gpt2", step, size, device=DEVICE)["input_ids"]
    optimizer.zero_grad()
    model(input_ids=words[rows], labels=words[rows]).loss.backward()
    optimizer.step()


def assert_exchange_overlaps(trace):
    def starts(word):
        return [event.time_range.start for event in trace.events() if word in event.name]

    first_exchange, last_part = (
        min(starts("c10d::allreduce")),
        max(starts("CompiledFunctionBackward")),
    )
    assert first_exchange < last_part, "no all-reduce starts before the backward pass's last part"
    print(f"the first all-reduce starts {last_part - first_exchange:.0f} us before the last part")


def main():
    if USES_GPU:
        torch.cuda.set_device(DEVICE)
    distributed.init_process_group("nccl" if USES_GPU else "gloo")
    alone = transformer("gpt2").to(DEVICE)
    model = sard.torch.accelerate(copy.deepcopy(alone))
    # The buckets are as small as the model is.
    parallel = DistributedDataParallel(model, bucket_cap_mb=0.05)
    optimizers = [torch.optim.SGD(x.parameters(), 0.1, 0.9) for x in (alone, parallel)]
    first = distributed.get_rank() * SHARE
    for step in range(STEPS + 1):
        take_step(alone, optimizers[0], step, slice(None))
    for step in range(STEPS):
        take_step(parallel, optimizers[1], step, slice(first, first + SHARE))
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as trace:
        take_step(parallel, optimizers[1], STEPS, slice(first, first + SHARE))
    for name, expected in alone.state_dict().items():
        assert_close(model.state_dict()[name], expected, 1e-5, name, floor=0.02)
    assert_heavy_work_in_sard(model)
    assert_exchange_overlaps(trace)
    distributed.destroy_process_group()


if __name__ == "__main__":
    main()
