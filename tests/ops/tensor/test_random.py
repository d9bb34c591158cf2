"""The random operators and Dropout. Seeds make each of these tests repeat exactly."""

import numpy as np
import pytest
from onnx import TensorProto
from support.graphs import (
    build,
    build_op,
    check_op,
    f32,
    noise,
    op,
    open_session,
    refuse_op,
    run,
    run_op,
)

COUNT = 40000
MARGIN = 5 / COUNT**0.5  # Five standard errors of a mean, where the deviation is 1.


def test_normal_numbers_have_the_given_moments():
    (x,) = run_op("RandomNormal", [], shape=[COUNT], mean=3.0, scale=2.0, seed=1.0)
    unit = (x - 3) / 2
    assert abs(unit.mean()) < MARGIN and abs(unit.std() - 1) < MARGIN
    assert abs((np.abs(unit) < 1).mean() - 0.6827) < MARGIN / 2
    assert abs(np.corrcoef(x[1:], x[:-1])[0, 1]) < MARGIN


def test_uniform_numbers_fill_their_range_but_for_its_high_end():
    (x,) = run_op("RandomUniformLike", [np.zeros(COUNT, np.float16)], low=-1.0, high=3.0, seed=2.0)
    assert x.dtype == np.float16 and x.min() >= -1 and x.max() < 3
    assert np.abs(np.histogram(x.astype(float), 4, (-1, 3))[0] / COUNT - 0.25).max() < MARGIN / 2


def test_a_scale_of_zero_gives_the_mean():
    check_op("RandomNormalLike", [noise(3)], f32([2, 2, 2]), mean=2.0, scale=0.0)


def test_bernoulli_follows_its_chances():
    (x,) = run_op(
        "Bernoulli", [np.tile(f32([0, 0.2, 1]), (COUNT, 1))], dtype=TensorProto.BOOL, seed=3.0
    )
    assert not x[:, 0].any() and x[:, 2].all() and abs(x[:, 1].mean() - 0.2) < MARGIN / 2


def test_multinomial_follows_its_log_probabilities():
    logits = f32([[-np.inf, 500, 500 + np.log(3), -np.inf]])
    (x,) = run_op("Multinomial", [logits], sample_size=COUNT, seed=4.0)
    assert (
        x.dtype == np.int32 and set(x.flat) == {1, 2} and abs((x == 1).mean() - 0.25) < MARGIN / 2
    )


def test_a_seed_repeats_the_runs_of_a_session_but_each_run_is_new():
    model, _ = build_op("RandomUniform", [], shape=[8], seed=5.0)
    first, second = (
        [session.run(None, {})[0].tolist() for _ in range(2)]
        for session in (open_session(model), open_session(model))
    )
    assert first == second and first[0] != first[1]


def test_nodes_without_seeds_are_independent():
    model = build([op("RandomUniform", "", name, shape=[8]) for name in "ab"], {}, "ab")
    outputs = run(model, {}) + run(model, {})
    assert len({output.tobytes() for output in outputs}) == 4


def test_dropout_in_training_scales_what_its_mask_keeps():
    x = noise(COUNT)
    y, mask = run_op("Dropout", [x, f32(0.75), np.array(True)], 2, seed=6)
    assert abs(mask.mean() - 0.25) < MARGIN / 2
    np.testing.assert_array_equal(y, x * mask * 4)


@pytest.mark.parametrize("constant", [(), (2,)])
def test_dropout_outside_training_keeps_everything(constant):
    x = noise(2, 3)
    check_op(
        "Dropout", [x, f32(0.5), np.array(False)], (x, np.ones((2, 3), bool)), constant=constant
    )


def test_the_mask_had_the_datas_type_before_opset_10():
    x = noise(3)
    check_op("Dropout", [x], (x, np.ones(3, np.float32)), opset=7)
    check_op("Dropout", [x], (x, np.ones(3, bool)), opset=10)
    check_op("Dropout", [x], x, opset=6, is_test=1)


@pytest.mark.parametrize(
    ("name", "inputs", "attributes", "message"),
    [
        ("RandomNormal", [], {"shape": [-1]}, "negative dimension"),
        ("RandomUniform", [], {"shape": [1], "dtype": TensorProto.INT32}, "floating-point"),
        ("Multinomial", [f32([[np.nan, 0]])], {}, "no distribution"),
        ("Multinomial", [noise(1, 0)], {}, "no distribution"),
        ("Dropout", [noise(2), f32(1), np.array(True)], {}, "ratio is 1"),
    ],
)
def test_a_bad_node_is_explained(name, inputs, attributes, message):
    refuse_op(name, inputs, message, **attributes)
