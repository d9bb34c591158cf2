"""Standing in for the onnxruntime package."""

import onnxruntime
import pytest
from support.front import DIGITS, python

PROGRAM = """
import importlib.metadata, importlib.util, sys
import onnxruntime
from onnxruntime.capi.onnxruntime_inference_collection import InferenceSession
from onnxruntime.capi.onnxruntime_pybind11_state import NoSuchFile, NotImplemented
from neighbour import GREETING

assert importlib.util.find_spec("onnxruntime")
assert importlib.metadata.version("onnxruntime").startswith("1.")
assert onnxruntime.__version__.startswith("1.")
assert onnxruntime.capi.onnxruntime_pybind11_state.NoSuchFile is NoSuchFile
assert InferenceSession is onnxruntime.InferenceSession
print(GREETING, __name__, type(InferenceSession(sys.argv[1])).__module__)
"""


def test_a_program_runs_unchanged_with_or_without_onnx_runtime_installed(tmp_path):
    (tmp_path / "app.py").write_text(PROGRAM)
    (tmp_path / "neighbour.py").write_text("GREETING = 'hello'")
    for result in (
        python("-m", "sard", tmp_path / "app.py", DIGITS),
        python("-S", "-m", "sard", tmp_path / "app.py", DIGITS),
        python("-m", "sard", "-m", "app", DIGITS, cwd=tmp_path),
    ):
        assert result.stdout == "hello __main__ sard._session\n"


SPAWNING = """
import multiprocessing, sys

def report(depth):
    import onnxruntime.capi.onnxruntime_pybind11_state
    print(onnxruntime.InferenceSession.__module__, *onnxruntime.__path__, flush=True)
    if depth:
        child = multiprocessing.get_context(sys.argv[1]).Process(target=report, args=[depth - 1])
        child.start()
        child.join()

if __name__ == "__main__":
    report(2)
"""


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_the_replacement_reaches_processes_that_start_afresh(tmp_path, method):
    (tmp_path / "app.py").write_text(SPAWNING)
    lines = python("-m", "sard", tmp_path / "app.py", method).stdout.splitlines()
    assert lines == [f"sard._session {onnxruntime.__path__[0]}"] * 3


TOOLS = """
import sys, onnx, sard
sard.replace_onnxruntime()
sard.replace_onnxruntime()
from onnxruntime.quantization import quantize_dynamic
from onnxruntime.capi._pybind_state import InferenceSession, quantize_matmul_4bits
quantize_dynamic(sys.argv[1], sys.argv[2])
assert InferenceSession is sard.InferenceSession and callable(quantize_matmul_4bits)
print("MatMulInteger" in {node.op_type for node in onnx.load(sys.argv[2]).graph.node})
"""


def test_onnx_runtimes_offline_tools_still_work(tmp_path):
    (tmp_path / "digits.onnx").write_bytes(DIGITS.read_bytes())
    assert python("-c", TOOLS, tmp_path / "digits.onnx", tmp_path / "small.onnx").stdout == "True\n"


def test_replacing_too_late_is_an_error():
    result = python("-c", "import onnxruntime, sard; sard.replace_onnxruntime()", status=1)
    assert "imported already" in result.stderr


def test_a_missing_program_is_named():
    assert "absent.py" in python("-m", "sard", "absent.py", status=1).stderr
