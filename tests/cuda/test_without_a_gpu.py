"""What can be checked with NVIDIA's libraries and headers alone."""

import re
from pathlib import Path

import control_cases
import kernel_cases
import pytest
import training_cases
from support.front import report
from support.gpu import nvidia_folder, on_gpu

import sard

CASES = kernel_cases.CASES | training_cases.CASES
SOURCES = Path(__file__).parents[2] / "src/cuda"

# The first case that reaches each of Sard's kernels.
ONE_OF_EACH = {case.kernel: name for name, case in reversed(CASES.items())}


@pytest.fixture(scope="module")
def nvrtc():
    case = CASES["concat"]
    with pytest.raises(sard.EPFail) as refusal:
        on_gpu(case.model, arch="sm_90").run(None, case.feeds)
    if "NVRTC (libnvrtc.so) was not found" in str(refusal.value):
        pytest.skip(str(refusal.value))
    assert "only planned, for sm_90" in str(refusal.value)


@pytest.mark.usefixtures("nvrtc")
@pytest.mark.parametrize("kernel", sorted(set(ONE_OF_EACH) - {"cuBLASLt", "cuDNN"}))
def test_each_kernel_compiles(kernel):
    case = CASES[ONE_OF_EACH[kernel]]
    with pytest.raises(sard.EPFail, match="only planned"):
        on_gpu(case.model, arch="sm_90", **case.options).run(None, case.feeds)


@pytest.mark.usefixtures("nvrtc")
@pytest.mark.parametrize(
    ("architecture", "kernel"), [("sm_90", "tiled_product"), ("sm_80", "cuDNN")]
)
def test_explain_plans_for_an_architecture(architecture, kernel, tmp_path):
    model = tmp_path / "model.onnx"
    model.write_bytes(CASES["deep convolution fp16"].model.SerializeToString())
    flags = ["--device", "cuda", "--arch", architecture, "--precision", "fp16"]
    steps = report("explain", model, *flags)["steps"]
    assert kernel in [step["kernel"] for step in steps]
    assert {step["device"] for step in steps} == {"cuda:0"}


@pytest.mark.usefixtures("nvrtc")
@pytest.mark.parametrize(
    ("name", "graph_count"), [("If in a Loop", 1), ("Scan", 1), ("Loop whose state grows", 2)]
)
def test_explain_shows_which_steps_share_a_graph(name, graph_count, tmp_path):
    model, _ = (control_cases.CONDITIONAL | control_cases.STEERED)[name]
    (path := tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    explained = report(
        "explain", path, "--device", "cuda", "--arch", "sm_90", *(["n=2"] if "Loop" in name else [])
    )
    steps = explained["steps"]
    assert explained["captured_step_count"] == len(steps)
    assert len({step["cuda_graph"] for step in steps}) == graph_count
    assert ("gate" in [step["kernel"] for step in steps]) == (graph_count == 1)


def test_an_architecture_that_is_too_old_is_refused():
    with pytest.raises(sard.EPFail, match=r"sm_75, and Sard needs sm_80 \(Ampere\) or later"):
        on_gpu(CASES["concat"].model, arch="sm_75")


def enumerations(text):
    """The value of each enumerator that is a plain number, or follows one."""
    values = {}
    text = re.sub(r"/\*.*?\*/|//[^\n]*|^\s*#[^\n]*", "", text, flags=re.DOTALL | re.MULTILINE)
    for body in re.findall(r"\benum\b[^{;]*\{(.*?)\}", text, re.DOTALL):
        number = -1
        for name, given in re.findall(r"(\w+)[^,=]*(?:=\s*([^,]*))?", body):
            plain = re.fullmatch(r"0x[\da-fA-F]+|\d+", given.strip())
            number = int(plain[0], 0) if plain else number + 1
            values[name] = number
    return values


def test_constants_and_functions_are_those_of_nvidias_headers():
    names = ["cuda", "library_types", "cublas_api", "cublasLt", "cudnn_graph", "nvrtc"]
    folder = nvidia_folder()
    headers = (
        [next(folder.glob(f"*/include/{name}.h"), None) for name in names] if folder else [None]
    )
    if None in headers:
        pytest.skip("needs the headers in NVIDIA's pip packages")
    theirs = "".join(header.read_text() for header in headers)
    ours = "".join(path.read_text() for path in SOURCES.glob("*.[ch]"))
    known = enumerations(theirs)
    declared = {name: value for name, value in enumerations(ours).items() if name.startswith("CU")}
    assert len(declared) > 80
    assert declared == {name: known.get(name) for name in declared}
    functions = re.findall(r"FUNCTION\(\w+, ((?:cu|nvrtc)\w+)", ours)
    assert len(functions) > 50
    assert [name for name in functions if not re.search(rf"\b{name}\b", theirs)] == []
