"""Microsoft's published library of custom operators, unchanged, on Sard's library and package."""

import ctypes
import shutil
import sys

import numpy as np
import onnxruntime
import pytest
from support.front import execute, model
from support.ort_api import Api, texts, words

import sard

STRING, WARNING = 8, 2
VOCABULARY = "\n".join(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "hello", "wor", "##ld", "!"])

# The tokenizer's outputs are as long as the text makes them, and go on to standard operators.
GRAPH = f"""
g(string[1] text) => (int64[n] doubled) {{
    ids, kinds, mask = ai.onnx.contrib.BertTokenizer<vocab_file = "{VOCABULARY}">(lower)
    lower = ai.onnx.contrib.StringLower(text)
    sum = Add(ids, ids)
    doubled = Mul(sum, mask)
}}"""


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    folder = tmp_path_factory.mktemp("extensions")
    flags = "-q", "--no-deps", "--target", folder
    execute(sys.executable, "-m", "pip", "install", *flags, "onnxruntime-extensions==0.15.2")
    (path,) = folder.glob("onnxruntime_extensions/_extensions_pydll*.so")
    return path


def through_library(content, library, text):
    api = Api()
    options = api.get("CreateSessionOptions")
    api.call("RegisterCustomOpsLibrary_V2", options, bytes(library))
    environment = api.get("CreateEnv", WARNING, b"tests")
    session = api.get("CreateSessionFromArray", environment, content, len(content), options)
    host = api.get("GetAllocatorWithDefaultOptions")
    value = api.get("CreateTensorAsOrtValue", host, words(1), 1, STRING)
    api.call("FillStringTensor", value, texts(text), 1)
    result = api.get("Run", session, None, texts("text"), words(value), 1, texts("doubled"), 1)
    api.raw("ReleaseSession", session)
    place = api.get("GetTensorData", result), api.get("GetTensorSizeInBytes", result)
    return np.frombuffer(ctypes.string_at(*place), np.int64)


def through_python(runtime, content, library, text):
    options = runtime.SessionOptions()
    options.register_custom_ops_library(str(library))
    return runtime.InferenceSession(content, options).run(None, {"text": [text]})[0]


def test_its_tokenizer_gives_what_it_gives_on_onnx_runtime(library, tmp_path):
    proto = model(GRAPH)
    proto.opset_import.add(domain="ai.onnx.contrib", version=1)
    content, text = proto.SerializeToString(), "Hello WORLD, hello!"
    # The library binds itself to the first runtime that it meets, so each gets a copy.
    theirs, ours = (shutil.copy(library, tmp_path / name) for name in ("theirs.so", "ours.so"))
    expected = through_python(onnxruntime, content, theirs, text)
    assert len(expected) > 5
    np.testing.assert_array_equal(through_library(content, library, text), expected)
    np.testing.assert_array_equal(through_python(sard, content, ours, text), expected)
