"""Running small models on the GPU, and comparing with the CPU."""

import importlib.util
import json
import os
from pathlib import Path

import numpy as np
import pytest
from support.graphs import assert_close, open_session

import sard


def nvidia_folder():
    """Where pip has put NVIDIA's packages, or None."""
    found = importlib.util.find_spec("nvidia")
    return Path(next(iter(found.submodule_search_locations))) if found else None


# An installed Sard finds them beside itself, but the one in the build folder does not.
if nvidia_folder():
    os.environ.setdefault("SARD_CUDA_PATH", str(nvidia_folder()))

# Compiled kernels stay out of the home folder, and serve the next run of the tests.
os.environ.setdefault("SARD_CACHE", str(Path(sard.__file__).parents[2] / "cache"))

needs_gpu = pytest.mark.skipif(
    sard.get_device() != "GPU", reason="needs an NVIDIA GPU; `sard doctor` says what is missing"
)


def require():
    """For `make test-gpu`, which must not pass by skipping everything."""
    if sard.get_device() != "GPU":
        raise SystemExit("no NVIDIA GPU can be used; `sard doctor` says what is missing")


def on_gpu(model, **options):
    return open_session(model, **({"device": "cuda", "tf32": 0} | options))


def assert_near(got, want, share):
    """Floats may differ by that share of the largest finite one. All else must be equal."""
    for index, (one, other) in enumerate(zip(got, want, strict=True)):
        numbers = np.abs(other.astype(np.float64))
        largest = numbers[np.isfinite(numbers)].max(initial=0)
        assert_close(one, other, rtol=0, atol=share * largest, where=f"output {index}")


def cosine(got, want):
    a, b = got.astype(np.float64).ravel(), want.astype(np.float64).ravel()
    return a @ b / np.sqrt((a @ a) * (b @ b))


def traced(model, folder, **options):
    """A session on the GPU that runs step by step, for `steps_of`."""
    settings = sard.SessionOptions()
    settings.enable_profiling = True
    settings.profile_file_prefix = str(folder / "trace")
    for name, value in ({"device": "cuda", "tf32": 0} | options).items():
        settings.add_session_config_entry(f"sard.{name}", str(value))
    source = model if isinstance(model, Path) else model.SerializeToString()
    return sard.InferenceSession(source, settings)


def steps_of(session):
    events = json.loads(Path(session.end_profiling()).read_text())
    return [event["args"] for event in events if event["cat"] == "Node"]


def host_steps(steps):
    return [step["op_name"] for step in steps if step["provider"] != "CUDAExecutionProvider"]
