"""Models written as text, and the built programs, for tests of the command and the bindings."""

import json
import os
import subprocess
import sys
from pathlib import Path

import onnx.parser

import sard

REPOSITORY = Path(__file__).parents[2]
BUILD = Path(sard.__file__).parents[2]
DIGITS = REPOSITORY / "examples/digits/digits.onnx"

PAIR = """
g(float[N,2] a, float[N,2] b) => (float[N,2] sum, float[N,2] gap) {
    sum = Add(a, b)
    gap = Sub(a, b)
}"""

# Counts up to n, one iteration at a time.
COUNTER = """
g(int64 n) => (float total) <float zero = {0}> {
    total = Loop(n, , zero) <body = b(int64 i, bool go, float sum) => (bool on, float next) {
        one = Constant<value = float {1}>()
        next = Add(sum, one)
        on = Identity(go)
    }>
}"""


def model(graph):
    imports = '"": 25, "ai.onnx.ml": 3, "example": 1'
    return onnx.parser.parse_model(f"<ir_version: 11, opset_import: [{imports}]> {graph}")


def identity(onnx_type):
    return f"g({onnx_type} x) => ({onnx_type} y) {{ y = Identity(x) }}"


def session(graph, *arguments, **keywords):
    return sard.InferenceSession(model(graph).SerializeToString(), *arguments, **keywords)


def save(graph, path):
    path.write_bytes((model(graph) if isinstance(graph, str) else graph).SerializeToString())
    return path


def execute(*words, status=0, timeout=600, **keywords):
    words = list(map(str, words))
    result = subprocess.run(
        words, capture_output=True, text=True, check=False, timeout=timeout, **keywords
    )
    assert result.returncode == status, result.stdout + result.stderr
    return result


def python(*words, **keywords):
    environment = os.environ | {"PYTHONPATH": str(BUILD / "python")}
    return execute(sys.executable, *words, env=environment, **keywords)


def command(*words, **keywords):
    return execute(BUILD / "sard", *words, **keywords)


def report(*words, **keywords):
    return json.loads(command(*words, "--json", **keywords).stdout)
