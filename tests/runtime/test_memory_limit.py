"""The option memory_limit."""

import numpy as np
import pytest
from support.front import session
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
