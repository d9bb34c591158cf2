"""Patterns and near misses in random surroundings give the same answers optimised and not.

SARD_RANDOM_GRAPHS sets how many graphs are tried for each pattern.
"""

import os

import cleanup_patterns
import fusion_patterns
import numpy as np
import pytest
from running import assert_answers, plain_answers
from sketch import Sketch, Term
from support.graphs import ERRORS

PATTERNS = cleanup_patterns.PATTERNS | fusion_patterns.PATTERNS
COUNT = int(os.environ.get("SARD_RANDOM_GRAPHS", "30"))


class Surrounded(Sketch):
    """A sketch whose inputs may come out of other nodes, which rules can then take over."""

    def input(self, *dims, dtype=None):
        x = super().input(*dims, dtype=dtype)
        if dtype or not dims or not isinstance(dims[-1], int) or dims[-1] > 8:
            return x
        return self.pick(
            lambda: x,
            lambda: x,
            lambda: x * 0.75,
            lambda: x.to("Tanh") + x,
            lambda: x @ (self.numbers((dims[-1], dims[-1])) / 2) + self.weights(dims[-1]),
        )()


def random_sketch(pattern, seed):
    random = np.random.default_rng(seed)
    twists = [None] * (len(pattern.misses) + 1) + [m for m in pattern.misses if m != "huge"]
    dtypes = [np.float32] * 4 + [np.float16, np.float64]
    sizes = (0, 1, 2, 3) if seed % 3 == 0 else (1, 2, 7, 17)
    g = Surrounded(seed, random.choice(twists), random.choice(dtypes), sizes)
    pattern.sketch(g)
    for _ in range(g.pick(0, 0, 1, 2)):
        node = g.pick(*g.nodes)
        if "Sequence" not in node.op_type and "Random" not in node.op_type:
            term = Term(g, node.output[0])
            g.expose(g.pick(term, term.to("Shape"), term.to("Flatten", axis=0)))
    return g


@pytest.mark.parametrize("name", PATTERNS)
def test_optimising_settles_and_keeps_the_answers(name, capfd):
    compared = 0
    for seed in range(COUNT):
        sketch = random_sketch(PATTERNS[name], seed)
        try:
            expected = plain_answers(sketch)
        except ERRORS:
            continue  # Such as a -1 beside a zero in a Reshape's target.
        for settings in ({"kernels": "reference"}, {"optimization": "basic"}, {}):
            try:
                assert_answers(sketch, expected, **settings)
            except Exception as error:
                error.add_note(f"seed {seed}, twist {sketch.twist}, settings {settings}")
                raise
        compared += 1
    assert compared > COUNT / 2
    assert "did not settle" not in capfd.readouterr().err
