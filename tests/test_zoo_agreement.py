"""The comparison that the benchmarks and the model tests rely on rejects wrong answers."""

import numpy as np
import pytest

from zoo.agreement import Disagreement, check_outputs

SCORES = np.array([[100, 0.5]], np.float32)
LABELS = np.array([100_000])
MAPS = [{"cat": 0.25, "dog": 0.75}]


def test_rounding_is_measured_against_the_largest_value():
    check_outputs([SCORES + 0.005, LABELS, MAPS], [SCORES, LABELS, MAPS], "case")


@pytest.mark.parametrize(
    "found",
    [
        [SCORES + 0.02, LABELS, MAPS],
        [SCORES * np.nan, LABELS, MAPS],
        [SCORES.astype(np.float64), LABELS, MAPS],
        [SCORES[0], LABELS, MAPS],
        [SCORES, LABELS + 1, MAPS],
        [SCORES, LABELS, [{"cat": 0.75, "dog": 0.25}]],
        [SCORES, LABELS, [{"cow": 0.25, "dog": 0.75}]],
        [SCORES, LABELS],
    ],
)
def test_a_wrong_value_type_shape_key_or_count_is_rejected(found):
    with pytest.raises(Disagreement):
        check_outputs(found, [SCORES, LABELS, MAPS], "case")
