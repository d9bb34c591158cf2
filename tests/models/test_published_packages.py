"""Published packages, unchanged, give the same results on Sard as on ONNX Runtime.

Each script in apps/ knows nothing of Sard. It saves its results, and the module of the session
class that its package used, in the file that its first argument names.
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from zoo import fetch
from zoo.agreement import check_outputs

APPS = Path(__file__).with_name("apps")

# Each app, with the folders of the zoo that it reads.
MODELS_USED = {
    "embed_with_fastembed": [],
    "find_speech_with_silero": ["piper"],
    "generate_with_optimum": ["gpt2"],
    "read_with_rapidocr": [],
}
LAUNCHERS = {
    "python -m sard": ["-m", "sard"],
    "replace_onnxruntime": [
        "-c",
        "import runpy, sys, sard; sard.replace_onnxruntime(); del sys.argv[0];"
        "runpy.run_path(sys.argv[0], run_name='__main__')",
    ],
}


def run_app(app, launcher, folder):
    file = folder / "results.npz"
    models = [fetch(name).folder for name in MODELS_USED[app]]
    subprocess.run([sys.executable, *launcher, APPS / f"{app}.py", file, *models], check=True)
    results = dict(np.load(file))
    return str(results.pop("runtime")).split(".")[0], list(results.values())


@pytest.fixture(scope="module", params=MODELS_USED)
def app_and_expected(request, tmp_path_factory):
    runtime, results = run_app(request.param, [], tmp_path_factory.mktemp("expected"))
    assert runtime == "onnxruntime"
    assert all(result.size for result in results)
    return request.param, results


@pytest.mark.parametrize("launcher", LAUNCHERS.values(), ids=LAUNCHERS)
def test_a_package_runs_on_sard_with_the_same_results(app_and_expected, launcher, tmp_path):
    app, expected = app_and_expected
    runtime, results = run_app(app, launcher, tmp_path)
    assert runtime == "sard"
    check_outputs(results, expected, app)
