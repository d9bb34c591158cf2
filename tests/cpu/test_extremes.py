"""Tuned kernels at the edges of their ranges."""

import numpy as np
from support.graphs import build, f32, op, open_session, run, run_op


def test_a_probability_too_small_for_a_normal_float_keeps_its_logarithm():
    feeds = {"x": f32([[0, -90, -95, -200]])}
    model = build([op("Softmax", "x", "p")], feeds, ["p"])
    (probabilities,) = run(model, feeds)
    np.testing.assert_allclose(np.log(probabilities[0, :3]), [0, -90, -95], atol=1e-3)
    assert probabilities[0, 3] == 0


def test_exp_reaches_both_ends_of_the_floats():
    (powers,) = run_op("Exp", [f32([-200, -95, 88.7, 88.8, 1e30])])
    np.testing.assert_allclose(powers, [0, np.exp(-95), np.exp(88.7), np.inf, np.inf], rtol=1e-3)


def test_empty_weights_with_a_huge_window_load_at_once():
    feeds = {"x": np.zeros((1, 0, 2**24, 2**24), np.float32)}
    model = build([op("Conv", "x w", "y")], feeds, ["y"], {"w": feeds["x"]})
    assert open_session(model).get_outputs()[0].name == "y"
