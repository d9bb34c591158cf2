"""Installing with pip, each way into a new environment outside the checkout."""

import json
import re
import sys

import pytest
from support.front import DIGITS, REPOSITORY, execute

CHECK = """
import importlib.metadata, importlib.resources, sys, sard
assert sard.__file__.startswith(sys.prefix)
assert sard.__version__ == importlib.metadata.version("sard")
assert (importlib.resources.files(sard) / "py.typed").is_file()
print(sard.InferenceSession(sys.argv[1]).run(None, {"pictures": [[[[0] * 8] * 8]]})[0].shape)
"""

PLAN = """
import sys, sard
options = sard.SessionOptions()
for name, value in {"device": "cuda", "arch": "sm_80", "shapes_opt": "pictures:1x1x8x8"}.items():
    options.add_session_config_entry(f"sard.{name}", value)
print(sard.InferenceSession(sys.argv[1], options).get_counters()["kernels_compiled"] > 0)
"""


def pip(python, *words):
    """It compiles Sard, and may fetch a gigabyte. Its own limit ends a download that stalls."""
    execute(python, "-m", "pip", *words, timeout=None)


@pytest.fixture
def programs(tmp_path, monkeypatch):
    """The folder of a new environment's programs."""
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.chdir(tmp_path)
    execute(sys.executable, "-m", "venv", "environment")
    return tmp_path / "environment/bin"


def folder(_):
    return REPOSITORY


def git_url(_):
    return f"git+{REPOSITORY.as_uri()}"


def wheel_from_source_archive(scratch):
    build = "import sys, scikit_build_core.build as backend; backend.build_sdist(sys.argv[1])"
    execute(sys.executable, "-c", build, scratch, cwd=REPOSITORY)
    (archive,) = scratch.glob("sard-*.tar.gz")
    pip(sys.executable, "wheel", "--no-deps", "--wheel-dir", scratch, archive)
    (wheel,) = scratch.glob("sard-*-cp311-abi3-*.whl")
    return wheel


@pytest.mark.parametrize("source", [folder, git_url, wheel_from_source_archive])
def test_pip_installs_the_package_and_the_command(source, programs, tmp_path):
    pip(programs / "python", "install", source(tmp_path))
    assert execute(programs / "python", "-c", CHECK, DIGITS).stdout == "(1, 10)\n"
    assert "probabilities" in execute(programs / "sard", "run", DIGITS).stdout


@pytest.mark.skipif(sys.platform != "linux", reason="NVIDIA's packages are for Linux")
def test_the_cuda_extra_brings_libraries_that_sard_finds(programs, tmp_path, monkeypatch):
    for name in ("SARD_CUDA_PATH", "LD_LIBRARY_PATH"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("SARD_CACHE", str(tmp_path / "cache"))
    pip(programs / "python", "install", f"{REPOSITORY}[cuda]")
    findings = execute(programs / "sard", "doctor").stdout
    for library in ("NVRTC", "cuBLASLt", "cuDNN"):
        assert re.search(rf"{library}\W+\d+\.\d+", findings), findings
    planning = ["--device", "cuda", "--arch", "sm_90", "--json"]
    steps = json.loads(execute(programs / "sard", "explain", DIGITS, *planning).stdout)["steps"]
    assert {step["device"] for step in steps} == {"cuda:0"}
    assert execute(programs / "python", "-c", PLAN, DIGITS).stdout == "True\n"
