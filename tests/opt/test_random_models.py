"""On random models, the default path agrees with reference kernels on the graph as written.

SARD_RANDOM_GRAPHS sets how many are tried for each instruction set.
"""

import os

import pytest
from growing import grow
from running import assert_answers, plain_answers
from support.tuned import INSTRUCTION_SETS

COUNT = int(os.environ.get("SARD_RANDOM_GRAPHS", "30"))
OPTIONS = [
    {},
    {"instruction_set": INSTRUCTION_SETS[-2], "threads": 3},
    {"instruction_set": "portable"},
]


@pytest.mark.parametrize("seed", range(COUNT))
def test_the_default_path_agrees_with_reference_kernels(seed):
    model = grow(seed)
    expected = plain_answers(model)
    for options in OPTIONS:
        assert_answers(model, expected, **options)
