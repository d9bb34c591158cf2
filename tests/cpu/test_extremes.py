"""Tuned kernels at the edges of their ranges."""

import numpy as np
import pytest
from support.graphs import build, build_op, f32, i64, op, open_session, run, run_op
from support.tuned import tuned_answers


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


@pytest.mark.parametrize("copies", [1, 20])
def test_the_logarithm_of_a_sum_of_powers_takes_infinities(copies):
    rows = f32([[-np.inf, -np.inf], [np.inf, 0], [np.nan, 0], [-np.inf, 3], [1e30, 1e30]] * copies)
    (sums,) = run_op("ReduceLogSumExp", [rows, i64([1])], keepdims=0)
    np.testing.assert_array_equal(sums, f32([-np.inf, np.inf, np.nan, 3, 1e30] * copies))


@pytest.mark.parametrize("copies", [1, 20])
def test_a_probability_near_one_keeps_its_logarithm(copies):
    (logarithms,) = run_op("LogSoftmax", [f32([[0, -30, -np.inf]] * copies)])
    np.testing.assert_allclose(logarithms, [[-np.exp(-30), -30, -np.inf]] * copies, rtol=1e-6)


@pytest.mark.parametrize("name", ["Log", "Sin", "Cos", "Tan", "Atan", "Asin", "Acos", "Tanh"])
def test_functions_keep_their_digits_across_all_floats(name):
    x = np.arange(0, 2**32, 65521, np.uint32).view(np.float32)
    x[np.isnan(x)] = np.nan  # numpy warns of the signalling kind.
    with np.errstate(all="ignore"):
        expected = getattr(np, name.replace("A", "arc").lower())(x.astype(np.float64))
    for (y,) in tuned_answers(*build_op(name, [x])):
        np.testing.assert_allclose(y, expected, rtol=5e-7, atol=3e-45)


@pytest.mark.parametrize("rows", [1, 2, 6, 7])
def test_a_very_long_product_keeps_its_digits(rows):
    a, b = np.full((rows, 1_000_000), 0.1, np.float32), np.ones((1_000_000, 4), np.float32)
    for (y,) in tuned_answers(*build_op("MatMul", [a, b])):
        np.testing.assert_allclose(y, 100_000, rtol=1e-4)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("repeats", [1, 50])
def test_no_part_of_a_product_overflows_alone(axis, repeats):
    lines = np.tile(f32([[2**70, 2**-70, 2**70, 2**-70], [2**70, 0, 2**70, 1]]), (200, repeats))
    x = lines if axis else lines.T.copy()
    (products,) = run_op("ReduceProd", [x, i64([axis])], keepdims=0)
    np.testing.assert_array_equal(products, [1, 0] * 200)
