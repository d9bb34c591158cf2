"""Installing with pip, each way into a new environment outside the checkout."""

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


def folder(_):
    return REPOSITORY


def git_url(_):
    return f"git+{REPOSITORY.as_uri()}"


def wheel_from_source_archive(scratch):
    build = "import sys, scikit_build_core.build as backend; backend.build_sdist(sys.argv[1])"
    execute(sys.executable, "-c", build, scratch, cwd=REPOSITORY)
    (archive,) = scratch.glob("sard-*.tar.gz")
    execute(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", scratch, archive)
    (wheel,) = scratch.glob("sard-*-cp311-abi3-*.whl")
    return wheel


@pytest.mark.parametrize("source", [folder, git_url, wheel_from_source_archive])
def test_pip_installs_the_package_and_the_command(source, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.chdir(tmp_path)
    execute(sys.executable, "-m", "venv", "environment")
    programs = tmp_path / "environment/bin"
    execute(programs / "pip", "install", source(tmp_path))
    assert execute(programs / "python", "-c", CHECK, DIGITS).stdout == "(1, 10)\n"
    assert "probabilities" in execute(programs / "sard", "run", DIGITS).stdout
