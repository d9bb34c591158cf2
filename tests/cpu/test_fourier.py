"""The tuned DFT against the reference kernel."""

import numpy as np
import pytest
from support.graphs import REFERENCE, assert_close, build_op, i64, run
from support.peers import normal, pick, sizes
from support.tuned import tuned_answers


@pytest.mark.parametrize("length", [1, 2, 3, 10, 64, 93, 74, 400, 1009])
@pytest.mark.parametrize("inverse", [0, 1])
@pytest.mark.parametrize("onesided", [0, 1])
def test_every_radix_and_form_agrees(length, inverse, onesided):
    random = np.random.default_rng([length, inverse, onesided])
    outer, inner = sizes(random, 1, 7, 2)
    parts = 1 + inverse if onesided else pick(random, 1, 2)
    x = normal(random, outer, pick(random, length, length + 3, length // 2 + 1), inner, parts)
    model, feeds = build_op("DFT", [x, i64(length), i64(1)], inverse=inverse, onesided=onesided)
    expected = run(model, feeds, **REFERENCE)
    for outputs in tuned_answers(model, feeds):
        assert_close(outputs, expected, rtol=0, atol=2e-6 * np.abs(expected[0]).max())
