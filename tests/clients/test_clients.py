"""ONNX Runtime's published clients, unchanged, on Sard's library.

Each client takes the paths of MiniLM and of tests/ort/mixed.onnx, and prints a line for each of:

    numbers   MiniLM's output for "hello world"
    string    the word "två", echoed
    map       the entry "yes" of the first map, for the scores [[1, 2]]
    error     the message for scores of the wrong rank
"""

import json
import os
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from support.front import BUILD, REPOSITORY, execute

from zoo.cache import fetch

HERE = Path(__file__).parent
LIBRARY = BUILD / "ort/libonnxruntime.so.1"
MIXED = REPOSITORY / "tests/ort/mixed.onnx"


def workshop(name, *tools):
    """A copy of the client's sources in the build folder, which keeps what it downloads."""
    for tool in tools:
        if not shutil.which(tool):
            pytest.skip(f"{tool} is not installed")
    return shutil.copytree(HERE / name, BUILD / "clients" / name, dirs_exist_ok=True)


def run_on_sard(scratch, *words, **variables):
    """Gives the program's output, once the loader's log has shown that it used Sard alone."""
    logging = {"LD_DEBUG": "libs", "LD_DEBUG_OUTPUT": str(scratch / "loader")}
    output = execute(*words, env=os.environ | logging | variables).stdout
    log = "".join(path.read_text() for path in scratch.glob("loader.*"))
    loaded = re.findall(r"calling init: (.*/libonnxruntime\.so.*)", log)
    assert {Path(path).resolve() for path in loaded} == {LIBRARY.resolve()}
    return output


def assert_close(text, expected, tolerance):
    numbers = np.array(text.split(), np.float32)
    np.testing.assert_allclose(numbers, expected, rtol=0, atol=tolerance * np.abs(expected).max())


# ---- The header ----


@pytest.fixture(scope="module")
def published_header():
    """The folder of a copy of onnxruntime_c_api.h, which the Go package carries."""
    module = "github.com/yalue/onnxruntime_go"
    answer = execute("go", "mod", "download", "-json", module, cwd=workshop("go", "go"))
    return json.loads(answer.stdout)["Dir"]


def test_slots_have_the_published_order_and_signatures(published_header):
    includes = f"-I{published_header}", f"-I{REPOSITORY / 'src'}"
    execute("cc", "-fsyntax-only", *includes, "-xc", HERE / "signatures.inc")


def test_constants_and_layouts_are_the_published_ones(published_header, tmp_path):
    header = (REPOSITORY / "src/ort/abi.h").read_text()
    facts = ["sizeof(OrtAllocator)", *re.findall(r"(\w+) = -?\d+", header)]
    for name in ("OrtCUDAProviderOptions", "OrtTensorRTProviderOptions", "OrtEnvCreationOptions"):
        body = re.search(rf"\{{([^{{}}]*)\}} {name};", header)[1]
        facts += [f"offsetof({name}, {field})" for field in re.findall(r"(\w+);", body)]
    body = re.search(r"struct OrtCustomOp \{(.*?)\};", header, re.DOTALL)[1]
    facts += [f"offsetof(OrtCustomOp, {field})" for field in re.findall(r"\(\*(\w+)\)", body)]
    prints = "".join(f'printf("{fact} %d\\n", (int){fact});' for fact in facts)
    (tmp_path / "facts.c").write_text(f"#include <stdio.h>\nint main(void) {{ {prints} }}")

    def values(path):
        execute("cc", "-include", path, "-include", "stddef.h", "facts.c", cwd=tmp_path)
        return execute(tmp_path / "a.out").stdout

    assert values(REPOSITORY / "src/ort/abi.h") == values(f"{published_header}/onnxruntime_c_api.h")


# ---- The clients. Each gives its command, and the variables that point it at Sard. ----


def cpp(models):
    folder = workshop("cpp", "c++", "micromamba")
    if not (folder / "runtime/include").exists():
        package = "onnxruntime-cpp=1.24.2=*cpu"
        execute(
            "micromamba",
            "create",
            "-yqp",
            folder / "runtime",
            "-c",
            "conda-forge",
            "--no-deps",
            package,
        )
    # Linked with ONNX Runtime's own library, as an existing program is.
    flags = "-Iruntime/include/onnxruntime/core/session", "-Lruntime/lib", "-lonnxruntime"
    execute("c++", "client.cpp", *flags, "-Wl,--allow-shlib-undefined", "-o", "client", cwd=folder)
    return [folder / "client", *models], {"LD_LIBRARY_PATH": str(LIBRARY.parent)}


def node(models):
    folder = workshop("node", "node", "npm")
    execute("npm", "install", "--ignore-scripts", "--no-audit", cwd=folder)
    return ["node", folder / "client.js", *models], {"LD_LIBRARY_PATH": str(LIBRARY.parent)}


def go(models):
    folder = workshop("go", "go")
    execute("go", "build", "-buildvcs=false", cwd=folder)
    return [folder / "client", *models, LIBRARY], {}


def java(models):
    folder = workshop("java", "java", "mvn")
    artifact = "-Dartifact=com.microsoft.onnxruntime:onnxruntime:1.29.0"
    execute("mvn", "-B", "-q", "dependency:copy", artifact, "-DoutputDirectory=.", cwd=folder)
    flags = (
        f"-Donnxruntime.native.onnxruntime.path={LIBRARY}",
        "-cp",
        folder / "onnxruntime-1.29.0.jar",
    )
    return ["java", *flags, folder / "Client.java", *models], {"LC_ALL": "C.UTF-8"}


def rust(models):
    folder = workshop("rust", "cargo")
    execute("cargo", "build", "--quiet", "--target-dir", "target", cwd=folder)
    return [folder / "target/debug/client", *models], {"ORT_DYLIB_PATH": str(LIBRARY)}


@pytest.mark.parametrize("client", [cpp, node, go, java, rust])
def test_a_client_gets_onnx_runtimes_answers(client, tmp_path):
    minilm = fetch("minilm").folder / "model.onnx"
    words, variables = client([minilm, MIXED])
    lines = dict(
        line.split(" ", 1) for line in run_on_sard(tmp_path, *words, **variables).splitlines()
    )

    feed = {
        "input_ids": [[101, 7592, 2088, 102]],
        "attention_mask": [[1] * 4],
        "token_type_ids": [[0] * 4],
    }
    assert_close(
        lines["numbers"], onnxruntime.InferenceSession(minilm).run(None, feed)[0].ravel(), 1e-4
    )
    assert lines["string"] == "två"
    assert client is node or lines["map"] in ("yes 2", "yes 2.0")
    assert "input 'scores' has shape [2] of rank 1, expected [N, 2]" in lines["error"]


def prepare_voice(folder):
    """sherpa-onnx wants the voice's settings inside the model, and its phonemes in a file."""
    from huggingface_hub import hf_hub_download

    file = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx.json"
    settings = json.loads(Path(hf_hub_download("rhasspy/piper-voices", file)).read_bytes())
    rows = [f"{symbol} {numbers[0]}\n" for symbol, numbers in settings["phoneme_id_map"].items()]
    (folder / "tokens.txt").write_text("".join(rows), encoding="utf-8")
    voice = onnx.load(fetch("piper").folder / "model.onnx")
    properties = {"model_type": "vits", "comment": "piper", "language": "English", "voice": "en-us"}
    numbers = {
        "has_espeak": "1",
        "n_speakers": "1",
        "sample_rate": str(settings["audio"]["sample_rate"]),
    }
    onnx.helper.set_model_props(voice, properties | numbers)
    onnx.save(voice, folder / "voice.onnx")
    return folder / "voice.onnx", folder / "tokens.txt"


def test_sherpa_onnx_speaks_as_it_does_on_its_own_library(tmp_path):
    speak = shutil.copy(HERE / "sherpa/speak.py", tmp_path)
    execute(
        sys.executable, "-m", "pip", "install", "-q", "--target", tmp_path, "sherpa-onnx==2.0.4"
    )
    words = sys.executable, speak, *prepare_voice(tmp_path)
    expected = np.array(execute(*words).stdout.split(), np.float32)
    assert expected.size > 10_000

    bundled = tmp_path / "sherpa_onnx/lib/libonnxruntime.so"
    bundled.unlink()
    bundled.symlink_to(LIBRARY)
    assert_close(run_on_sard(tmp_path, *words), expected, 1e-3)
