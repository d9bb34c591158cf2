"""Reductions, running totals, and the search for extremes."""

from itertools import combinations

import numpy as np
import pytest
from support.graphs import check_op, f32, i64, noise, refuse_op

REDUCTIONS = {
    "ReduceSum": np.sum,
    "ReduceMean": np.mean,
    "ReduceProd": np.prod,
    "ReduceMax": np.max,
    "ReduceMin": np.min,
    "ReduceL1": lambda x, **how: np.abs(x).sum(**how),
    "ReduceL2": lambda x, **how: np.sqrt(np.square(x).sum(**how)),
    "ReduceSumSquare": lambda x, **how: np.square(x).sum(**how),
    "ReduceLogSum": lambda x, **how: np.log(x.sum(**how)),
    "ReduceLogSumExp": lambda x, **how: np.log(np.exp(x).sum(**how)),
}


@pytest.mark.parametrize("keepdims", [0, 1])
@pytest.mark.parametrize("name", REDUCTIONS)
def test_every_set_of_axes_is_reduced(name, keepdims):
    x = np.abs(noise(3, 1, 4, 5)) + np.float32(0.25)
    for axes in (axes for count in range(5) for axes in combinations(range(-4, 0), count)):
        y = f32(REDUCTIONS[name](x.astype(float), axis=axes, keepdims=bool(keepdims)))
        check_op(
            name, [x, i64(axes[::-1])], y, keepdims=keepdims, noop_with_empty_axes=1, constant=[1]
        )
        if axes:
            check_op(name, [x], y, keepdims=keepdims, axes=axes, opset=11)


@pytest.mark.parametrize("name", REDUCTIONS)
def test_a_scalar_can_be_reduced(name):
    check_op(name, [f32(2)], f32(REDUCTIONS[name](np.array(2.0))))


@pytest.mark.parametrize(
    ("name", "dtype", "neutral"),
    [
        ("ReduceSum", np.float32, 0),
        ("ReduceProd", np.int32, 1),
        ("ReduceMean", np.float32, np.nan),
        ("ReduceMean", np.int64, 0),
        ("ReduceMax", np.float32, -np.inf),
        ("ReduceMax", np.int8, -128),
        ("ReduceMax", np.int64, -(2**63)),
        ("ReduceMax", bool, False),
        ("ReduceMin", np.float16, np.inf),
        ("ReduceMin", np.int64, 2**63 - 1),
        ("ReduceMin", np.uint64, 2**64 - 1),
        ("ReduceMin", bool, True),
        ("ReduceLogSumExp", np.float32, -np.inf),
    ],
)
def test_an_empty_axis_gives_the_neutral_element(name, dtype, neutral):
    check_op(name, [np.zeros((2, 0), dtype), i64([1])], np.full((2, 1), neutral, dtype))


def test_integers_beyond_a_double_are_exact():
    x = i64([2**62 + 1, 2**62 + 3, 2**62 + 6])
    check_op("ReduceMax", [x], x[2:])
    check_op("ReduceMean", [x], x[1:2])
    check_op("ReduceMean", [-x], -x[1:2])
    check_op("ReduceSum", [x // 4], i64([sum(x // 4)]))
    check_op("CumSum", [x // 4, i64(0)], np.cumsum(x // 4))
    check_op("ArgMax", [x], i64([2]))
    check_op("ArgMin", [np.array([2**64 - 1, 2**63, 2**63 - 1], np.uint64)], i64([2]))


def test_narrow_floats_are_summed_in_a_wider_type():
    check_op("ReduceSum", [np.ones(4096, np.float16)], np.float16([4096]), rtol=0, atol=0)


def test_log_sum_exp_survives_extremes():
    x = f32([[1000, 1000], [-np.inf, -np.inf], [np.inf, 0], [np.nan, 0]])
    y = f32([1000 + np.log(2), -np.inf, np.inf, np.nan])
    check_op("ReduceLogSumExp", [x, i64([1])], y, keepdims=0)
    check_op("LogCumSumExp", [x], np.stack([x[:, 0], y], 1), axis=1)


@pytest.mark.parametrize("position", [0, 17, 39])
def test_nan_is_the_extreme_wherever_it_stands(position):
    x = noise(40)
    x[[5, 6, position]] = np.inf, -np.inf, np.nan
    for name in ("Max", "Min"):
        check_op(f"Reduce{name}", [x], f32([np.nan]))
        check_op(f"Arg{name}", [x], i64([position]))
    check_op("TopK", [x, i64([2])], (f32([np.nan, np.inf]), i64([position, 5])))
    check_op("TopK", [x, i64([1])], (f32([-np.inf]), i64([6])), largest=0)


@pytest.mark.parametrize("axis", range(3))
def test_extremes_are_found_along_long_and_wide_axes(axis):
    for x in (noise(3, 300, 7), noise(2, 5, 600), np.round(noise(270, 2, 1))):
        check_op("ArgMax", [x], x.argmax(axis), axis=axis, keepdims=0)
        check_op("ArgMin", [x], x.argmin(axis), axis=axis, keepdims=0)


def test_ties_go_to_the_first_unless_the_last_is_asked_for():
    x = f32([0, -0.0, 0])
    for name in ("ArgMax", "ArgMin"):
        check_op(name, [x], i64([0]))
        check_op(name, [x], i64([2]), select_last_index=1)


@pytest.mark.parametrize("largest", [0, 1])
@pytest.mark.parametrize("k", [0, 1, 7, 30])
def test_top_k_is_a_stable_sort(k, largest):
    x = np.round(noise(2, 30, 3) * 2)
    order = np.argsort(-x if largest else x, 1, kind="stable")[:, :k]
    check_op(
        "TopK", [x, i64([k])], (np.take_along_axis(x, order, 1), order), axis=1, largest=largest
    )


def test_old_opsets_differ():
    x = f32([[[1, 5], [3, 2]]])
    check_op("TopK", [x], (f32([[[5], [3]]]), i64([[[1], [0]]])), k=1, opset=9)
    check_op("Hardmax", [x], f32([[[0, 1], [0, 0]]]), opset=11)
    check_op("Hardmax", [x], f32([[[0, 1], [1, 0]]]), opset=13, axis=1)


def test_running_totals_go_either_way():
    x = i64([[1, 2, 3], [4, 5, 6]])
    check_op("CumSum", [x, np.int32(-1)[...]], i64([[5, 3, 0], [11, 6, 0]]), exclusive=1, reverse=1)
    check_op("CumProd", [x, i64(0)], i64([[1, 1, 1], [1, 2, 3]]), exclusive=1)


@pytest.mark.parametrize("constant", [(), (1,)])
def test_an_axis_may_be_named_twice_and_a_scalar_has_one(constant):
    x = noise(2, 3)
    check_op("ReduceSum", [x, i64([1, -1, 1])], x.sum(1), keepdims=0, constant=constant)
    check_op("ReduceL1", [f32(-2), i64([-1])], f32(2), keepdims=0, constant=constant)


@pytest.mark.parametrize(
    ("name", "inputs", "message"),
    [
        ("ReduceSum", [noise(2, 3), i64([2])], "axis is 2, expected -2 to 1"),
        ("ArgMax", [noise(0, 3)], "is empty, so it has no largest"),
        ("CumSum", [noise(3), i64(1)], "axis is 1"),
        ("CumSum", [noise(3), i64([])], "single element"),
        ("TopK", [noise(3), i64([4])], "K is 4"),
        ("TopK", [noise(3), i64([-1])], "K is -1"),
    ],
)
def test_a_bad_node_is_explained(name, inputs, message):
    refuse_op(name, inputs, message, 2 if name == "TopK" else 1)
