"""Each mistake raises the class that ONNX Runtime's users expect, and says what is wrong."""

import numpy as np
import pytest
from support.front import PAIR, identity, session

import sard
from sard.capi import onnxruntime_pybind11_state as state

GOOD = np.ones((1, 2), np.float32)


def assert_says(caught, *parts):
    assert [part for part in parts if part not in str(caught.value)] == [], str(caught.value)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(state.NoSuchFile) as caught:
        sard.InferenceSession(tmp_path / "absent.onnx")
    assert_says(caught, "[ONNXRuntimeError] : 3 : NO_SUCHFILE : ", "absent.onnx")


def test_bytes_that_are_no_model_are_refused():
    with pytest.raises(state.InvalidProtobuf, match="7 : INVALID_PROTOBUF"):
        sard.InferenceSession(b"<html>not found</html>")


def test_all_unsupported_operators_are_listed_at_once():
    with pytest.raises(state.NotImplemented) as caught:
        session("g(float x) => (float y) { t = example.First(x) y = example.Second(t) }")
    assert_says(caught, "First", "Second")


@pytest.mark.parametrize(
    ("names", "feed", "parts"),
    [
        (None, {"a": GOOD, "b": GOOD, "c": GOOD}, ["'c'", "'a'", "'b'"]),
        (["total"], {"a": GOOD, "b": GOOD}, ["'total'", "'sum'", "'gap'"]),
        (None, {"a": GOOD, "b": np.ones((1, 2))}, ["'b'", "tensor(double)", "tensor(float)"]),
        (None, {"a": GOOD, "b": GOOD[0]}, ["'b'", "[2]", "[N, 2]"]),
        (None, {"a": GOOD, "b": GOOD.T}, ["'b'", "[2, 1]", "[N, 2]"]),
        (None, {"a": GOOD, "b": [[1, 2], [3]]}, ["'b'", "shape"]),
        (None, {"a": GOOD, "b": [["1", "2"]]}, ["'b'", "expected numbers"]),
        (None, {"a": GOOD, "b": [["1", None]]}, ["'b'", "expected numbers"]),
        (None, {"a": GOOD, "b": {}}, ["'b'", "found dict"]),
        (None, {"a": GOOD, "b": GOOD.astype("datetime64[s]")}, ["'b'", "datetime64"]),
    ],
)
def test_a_wrong_name_type_or_shape_says_what_was_expected_and_found(names, feed, parts):
    with pytest.raises(state.InvalidArgument) as caught:
        session(PAIR).run(names, feed)
    assert_says(caught, "[ONNXRuntimeError] : 2 : INVALID_ARGUMENT : ", *parts)


@pytest.mark.parametrize("feed", [{"a": GOOD, "B": GOOD}, {"a": GOOD, "b": None}])
def test_a_missing_input_is_a_value_error(feed):
    with pytest.raises(ValueError, match=r"Required inputs \(\['b'\]\) are missing"):
        session(PAIR).run(None, feed)


@pytest.mark.parametrize(
    ("onnx_type", "feed"),
    [
        ("int64", 1.5),
        ("int64", float("nan")),
        ("uint8", 256),
        ("uint8", -1),
        ("bool", 2),
        ("int64[N]", [None]),
    ],
)
def test_a_number_that_the_type_cannot_hold_is_refused(onnx_type, feed):
    with pytest.raises(state.InvalidArgument, match="input 'x'"):
        session(identity(onnx_type)).run(None, {"x": feed})


@pytest.mark.parametrize(
    "call",
    [
        lambda run, feed: run(feed),
        lambda run, feed: run("sum", feed),
        lambda run, feed: run([1], feed),
        lambda run, feed: run(None, [GOOD, GOOD]),
        lambda run, feed: run(None, feed, sard.SessionOptions()),
        lambda run, feed: run(None, feed, None, None),
        lambda run, feed: run(None, feed, input_feed=feed),
        lambda run, feed: run(None, feeds=feed),
    ],
)
def test_arguments_of_the_wrong_kind_are_type_errors(call):
    with pytest.raises(TypeError):
        call(session(PAIR).run, {"a": GOOD, "b": GOOD})


def test_a_session_that_was_never_initialised_says_so():
    with pytest.raises(RuntimeError, match="no model"):
        sard.InferenceSession.__new__(sard.InferenceSession).run(None, {})


def test_a_feature_that_sard_lacks_is_refused():
    with pytest.raises(state.NotImplemented, match="by denotation"):
        sard.SessionOptions().add_free_dimension_override_by_denotation("DATA_BATCH", 1)
