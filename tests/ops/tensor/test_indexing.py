"""Gathering, scattering and selecting, above all with indices that are out of range."""

import numpy as np
import pytest
from support.graphs import (
    PATHS,
    assert_agrees,
    assert_close,
    build_op,
    check_op,
    f32,
    i64,
    noise,
    open_session,
    refuse_op,
    strings,
)

import sard

DATA = noise(3, 2)


def indexed_nodes(index, dtype):
    """Each operator that takes indices, with this one for the first axis of DATA."""
    pair = np.array([[0, index]], dtype)
    yield "Gather", [DATA, pair]
    yield "GatherElements", [DATA, pair]
    yield "GatherND", [DATA, pair.T]
    yield "ScatterElements", [DATA, pair, noise(1, 2)]
    yield "ScatterND", [DATA, pair.T, noise(2, 2)]


@pytest.mark.parametrize("constant", [(), (0,), (0, 1, 2)])
@pytest.mark.parametrize(
    ("index", "dtype"), [(3, np.int32), (-4, np.int64), (2**32, np.int64), (-(2**63), np.int64)]
)
def test_an_index_out_of_range_is_an_error(index, dtype, constant):
    for name, inputs in indexed_nodes(index, dtype):
        refuse_op(name, inputs, f"index {index} .*expected -3 to 2", constant=constant)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_a_negative_index_counts_from_the_end(dtype):
    for name, inputs in indexed_nodes(-2, dtype):
        assert_agrees(*build_op(name, inputs))


@pytest.mark.parametrize("options", PATHS.values(), ids=PATHS)
def test_a_session_runs_on_after_a_bad_index(options):
    session = open_session(build_op("Gather", [DATA, i64([0])], constant=[0])[0], **options)
    with pytest.raises(sard.InvalidArgument, match="Gather"):
        session.run(None, {"in1": i64([3])})
    assert_close(session.run(None, {"in1": i64([2])}), [DATA[[2]]])


def test_no_index_fits_an_empty_axis():
    refuse_op("Gather", [noise(0, 2), i64([0])], "the axis is empty")
    check_op("Gather", [noise(0, 2), i64([])], noise(0, 2))


def test_indices_may_cover_part_of_the_data():
    data, indices = noise(4, 3, 5), i64(np.arange(28).reshape(2, 7, 2) % 3)
    check_op(
        "GatherElements", [data, indices], np.take_along_axis(data[:2, :, :2], indices, 1), axis=1
    )


def test_gather_nd_keeps_batches_apart():
    data, indices = noise(2, 3, 4, 5), i64(np.arange(12).reshape(2, 3, 2, 1) % 4)
    check_op("GatherND", [data, indices], np.take_along_axis(data, indices, 2), batch_dims=2)


@pytest.mark.parametrize(
    ("reduction", "expected"),
    [
        ("none", [-7, 5]),
        ("add", [-1, 5]),
        ("mul", [-56, 5]),
        ("max", [4, 5]),
        ("min", [-7, 5]),
        ("mean", [-1, 5]),
    ],
)
def test_updates_to_one_element_are_combined(reduction, expected):
    data, updates = i64([2, 5]), i64([4, -7])
    check_op("ScatterElements", [data, i64([0, -2]), updates], i64(expected), reduction=reduction)
    check_op("ScatterND", [data, i64([[0], [-2]]), updates], i64(expected), reduction=reduction)


def test_a_scattered_mean_does_not_overflow():
    for large in (i64([2**63 - 1]), np.array([1.7e308])):
        check_op("ScatterElements", [large, i64([0]), large], large, reduction="mean")


def test_a_circular_cache_wraps_around():
    cache, update = np.zeros((2, 3, 1), np.float32), f32([[[1], [2]], [[3], [4]]])
    expected = f32([[2, 0, 1], [0, 3, 4]])[..., None]
    check_op("TensorScatter", [cache, update, i64([2, 2**63 - 1])], expected, mode="circular")
    refuse_op("TensorScatter", [cache, update, i64([0, 2])], "write index 1 is 2, expected 0 to 1")


def test_one_hot_leaves_a_row_off_for_an_index_out_of_range():
    expected = f32([[0, 0, 1], [0, 0, 0], [0, 0, 0], [0, 1, 0]])
    check_op("OneHot", [f32([-1, 3, -4, 1.9]), f32([3]), f32([0, 1])], expected)


@pytest.mark.parametrize(
    "x",
    [
        f32([[0, np.nan], [-0.0, 2]]),
        noise(2, 0),
        np.zeros(3, bool),
        strings(["", "a"]),
        np.array([0, 1j]),
    ],
)
def test_non_zero_lists_coordinates(x):
    check_op("NonZero", [x], i64(np.nonzero(x)))


def test_compress_takes_a_shorter_condition_but_selects_nothing_beyond_the_data():
    check_op("Compress", [DATA, np.array([False, True])], DATA[1:2], axis=0)
    check_op("Compress", [DATA, np.zeros(9, bool)], f32([]))
    refuse_op("Compress", [DATA, np.ones(3, bool)], "selects item 2", axis=1)


def test_unique_takes_all_nan_for_one_value_and_both_zeros_for_another():
    x = f32([np.nan, 0, -0.0, -1, np.nan])
    groups = (i64([3, 1, 0]), i64([2, 1, 1, 0, 2]), i64([1, 2, 2]))
    check_op("Unique", [x], (f32([-1, 0, np.nan]), *groups))


def test_unique_sorts_complex_numbers_by_their_parts():
    x = np.array([1 + 2j, 1 - 1j, 0, 1 + 2j], np.complex64)
    check_op("Unique", [x], np.unique(x))


def test_unique_keeps_the_order_of_appearance_if_asked():
    x = strings([["b", "a"], ["a", "ab"], ["b", "a"], ["a", "a"]])
    check_op("Unique", [x], (x[[0, 1, 3]], i64([0, 1, 3]), i64([0, 1, 0, 2])), axis=0, sorted=0)
    check_op("Unique", [x], x[[3, 1, 0]], axis=0)


@pytest.mark.parametrize(
    ("name", "inputs", "attributes", "message"),
    [
        ("Gather", [DATA, i64([0])], {"axis": 2}, "axis is 2"),
        ("Gather", [f32(1), i64([0])], {}, "scalar"),
        ("Gather", [DATA, f32([0])], {}, "int32 or int64"),
        ("GatherElements", [DATA, i64([[0, 0, 0]])], {}, "within the data's"),
        ("GatherND", [DATA, i64([[0, 0, 0]])], {}, "3 indices, expected at most 2"),
        ("GatherND", [DATA, i64([[0], [0]])], {"batch_dims": 1}, "batch axis 0 differs"),
        ("GatherND", [DATA, i64(0)], {}, "too few axes"),
        ("ScatterElements", [DATA, i64([[0]]), noise(1, 2)], {}, r"expected \[1, 1\]"),
        ("ScatterND", [DATA, i64([[0]]), noise(1, 3)], {}, r"expected \[1, 2\]"),
        ("ScatterND", [strings(["a"]), i64([[0]]), strings(["b"])], {"reduction": "add"}, "string"),
        ("TensorScatter", [noise(1, 2, 1), noise(1, 3, 1)], {}, r"expected \[1, 2, 1\]"),
        ("OneHot", [i64([0]), i64(-1), f32([0, 1])], {}, "'depth' is -1"),
        ("OneHot", [i64([0]), i64(2), f32([1])], {}, "two elements"),
        ("Unique", [DATA], {"axis": 2}, "axis is 2"),
    ],
)
def test_a_bad_node_is_explained(name, inputs, attributes, message):
    refuse_op(name, inputs, message, **attributes)
