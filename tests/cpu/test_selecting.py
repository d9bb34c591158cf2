"""The tuned kernels that pick elements, against the reference kernels."""

import numpy as np
import pytest
from support.graphs import build_op, i64, noise, run
from support.tuned import assert_exact


@pytest.mark.parametrize("largest", [0, 1])
@pytest.mark.parametrize(("axis", "k"), [(0, 1), (0, 7), (1, 1), (1, 12), (1, 290), (1, 700)])
def test_the_top_elements_keep_their_order_among_ties_and_nan(axis, k, largest):
    x = np.round(noise(7, 700) * 3) * np.float32(0.5)  # Has both zeros.
    x[:3, 5::101], x[2:5, 40::211], x[6, :] = np.nan, [-np.inf, np.inf, 1e-45, -1e-45], np.nan
    assert_exact(*build_op("TopK", [x, i64([k])], 2, axis=axis, largest=largest))


@pytest.mark.parametrize("dtype", [np.float32, np.int64, np.uint8])
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_elements_are_gathered_along_any_axis(axis, dtype):
    data = (noise(30, 40, 50) * 20).astype(np.int64).astype(dtype)
    indices = np.random.default_rng(axis).integers(-30, 30, (29, 40, 37), np.int32)
    assert_exact(*build_op("GatherElements", [data, indices], axis=axis))


@pytest.mark.parametrize("operator", ["Gather", "GatherElements"])
def test_the_first_bad_index_is_reported_whichever_thread_meets_it(operator):
    indices = np.zeros((300, 400), np.int64)
    indices[[100, 299], [7, 399]] = 555, -666
    with pytest.raises(Exception, match=r"index 555 \(element 40007 "):
        run(*build_op(operator, [noise(5, 400), np.asfortranarray(indices)]), threads=3)


@pytest.mark.parametrize(
    ("dtype", "reduction"),
    [(np.int64, "none"), (np.uint8, "none")]
    + [(np.float32, name) for name in ["none", "add", "mul", "max", "min"]],
)
def test_scatters_apply_their_updates_in_order(dtype, reduction):
    def filled(*shape):
        return (noise(*shape) * 3).astype(np.int64).astype(dtype)

    data, random = filled(7, 8, 9), np.random.default_rng(0)
    for axis in range(3):
        indices = np.asfortranarray(random.integers(-7, 7, (6, 8, 5), np.int32))
        inputs = [data, indices, filled(6, 8, 5)]
        assert_exact(*build_op("ScatterElements", inputs, axis=axis, reduction=reduction))
        inputs = [
            data,
            random.integers(-7, 7, (4, 20, axis + 1)),
            filled(4, 20, *data.shape[axis + 1 :]),
        ]
        assert_exact(*build_op("ScatterND", inputs, reduction=reduction))
