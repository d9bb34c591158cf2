"""The option memory_limit."""

import numpy as np
import pytest
from support.front import DIGITS, command, session
from support.graphs import build_op, noise
from test_engine_files import options_with

import sard

FILL = "g(int64[1] size) => (float[n] y) { y = ConstantOfShape(size) }"
LIMIT = {"memory_limit": 10_000_000}


def fill(filler, megabytes):
    return filler.run_with_ort_values(
        None, {"size": sard.OrtValue.ortvalue_from_numpy(np.int64([megabytes * 250_000]))}
    )[0]


def test_a_run_beyond_it_fails_and_the_engine_goes_on():
    filler = session(FILL, options_with(LIMIT))
    with pytest.raises(Exception, match="memory_limit allows 10000000 bytes"):
        fill(filler, 11)
    for megabytes in [6, 7, 8] * 5:
        assert fill(filler, megabytes).shape() == [megabytes * 250_000]


def test_a_run_that_fits_succeeds_whatever_ran_before():
    graph = "g(float[n,1000] x) => (float[1,1] y) { a = Softmax(x) y = ReduceMax(a) }"
    reducer = session(graph, options_with(LIMIT))
    for rows in (1000, 2300):
        assert reducer.run(None, {"x": np.zeros((rows, 1000), np.float32)})[0] == pytest.approx(
            1e-3
        )
    assert fill(session(FILL, options_with({"memory_limit": 9_500_000})), 9).shape() == [2_250_000]


def test_results_count_until_they_are_freed_and_outlive_the_engine():
    filler = session(FILL, options_with(LIMIT))
    kept = fill(filler, 6)
    with pytest.raises(Exception, match="memory_limit"):
        fill(filler, 6)
    assert fill(session(FILL), 6).shape() == kept.shape()
    del kept
    kept = fill(filler, 7)
    del filler
    assert not kept.numpy().any()


def test_a_load_beyond_it_fails():
    model, _ = build_op("Add", [noise(1), noise(3_000_000)], constant=(1,))
    with pytest.raises(Exception, match="memory_limit"):
        sard.InferenceSession(model.SerializeToString(), options_with(LIMIT))


def test_it_is_named_as_the_cause_wherever_a_load_meets_it():
    for limit in range(1000, 40_000, 500):
        with pytest.raises(Exception, match=f"memory_limit allows {limit} bytes"):
            sard.InferenceSession(DIGITS, options_with({"memory_limit": limit}))


def test_it_holds_for_describing_a_model_too():
    assert "memory_limit" in command("info", DIGITS, "--option=memory_limit=2000", status=1).stderr
