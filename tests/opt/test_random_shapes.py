"""Views with computed sizes give the same answers optimised and not, whatever sizes are fed.

SARD_RANDOM_GRAPHS sets how many models are tried.
"""

import itertools
import os

import numpy as np
import pytest
from growing import try_step
from sketch import Sketch
from support.graphs import ERRORS, REFERENCE, assert_close, open_session

COUNT = int(os.environ.get("SARD_RANDOM_GRAPHS", "30"))


def size_item(g, size):
    """The size as a number, or taken from any value that has it for now."""
    known = [(x, i) for x, shape in g.values for i, n in enumerate(shape) if n == size]
    if not known or g.pick(False, False, False, True):
        return size
    x, axis = g.pick(*known)
    return x.dim(axis)


def reshape(g, x, shape):
    sizes = [int(n) for n in g.pick(shape, shape, g.random.permutation(shape))]
    items = [size_item(g, n) for n in sizes]
    at = int(g.random.integers(len(items)))
    if at > 0 and g.pick(True, False):
        items[at - 1 : at + 1] = [g.vector(items[at - 1]) * g.vector(items[at])]
    elif g.pick(True, False):
        items[at : at + 1] = [2, 3] if sizes[at] == 6 else [1, items[at]]
    items[g.random.integers(len(items))] = g.pick(g.wildcard, g.wildcard, 0, items[0])
    return x.reshape(
        *g.pick(items, [size_item(g, n) for n in g.pick(*g.values)[1]]), allowzero=g.pick(0, 1)
    )


def other_view(g, x, shape):
    axis, rank = int(g.random.integers(len(shape))), len(shape)
    size = g.vector(size_item(g, shape[axis]))
    return g.pick(
        lambda: x.transpose(*map(int, g.random.permutation(rank))),
        lambda: x.transpose(*range(rank - 2), rank - 1, rank - 2),
        lambda: x.to("Unsqueeze", [axis]),
        lambda: x.to("Squeeze", [axis]),
        lambda: x.to("Flatten", axis=axis),
        lambda: x.to("Expand", g.vector(*[size_item(g, g.pick(n, n, 3)) for n in shape])),
        lambda: x.to(
            "Slice", g.pick([0], 0 - size, size / 2), g.pick(size, size - 1, [2**62]), [axis]
        ),
        lambda: x.to("Concat", g.pick(*g.values)[0], axis=axis),
        lambda: x + g.pick(*g.values)[0],
        lambda: x @ g.weights(shape[-1], 6) + g.weights(6),
    )()


def grow_views(seed):
    g = Sketch(seed)
    g.wildcard = g.pick(-1, 0)
    g.values = [(g.input(("b", 3), ("s", 4), 6), (3, 4, 6)) for _ in range(2)]
    for _ in range(14):
        result = try_step(g, g.pick(reshape, other_view), *g.pick(*g.values[-2:]))
        if result and result[1].size:
            g.values.append((result[0], result[1].shape))
    g.outputs = [g.values[-1][0].name]
    return g


# A model's inputs may differ where they share a name. No input is empty along two axes.
SIZES = [(3, 4), (1, 4), (3, 1), (1, 1), (4, 3), (2, 6), (0, 4), (3, 0)]


@pytest.mark.parametrize("seed", range(COUNT))
def test_optimised_views_hold_for_every_size_that_the_model_accepts(seed):
    g = grow_views(seed)
    plain, optimised = open_session(g.model(), **REFERENCE), open_session(g.model())
    compared = 0
    for sizes in itertools.product(SIZES, repeat=2):
        feeds = {name: g.numbers((*size, 6)) for name, size in zip(g.feeds, sizes, strict=True)}
        try:
            expected = plain.run(None, feeds)
        except ERRORS:
            continue
        if g.wildcard == -1 and expected[0].size == 0:
            continue  # ONNX does not say what a -1 beside a zero stands for.
        largest = np.abs(expected[0]).max(initial=1)
        assert_close(optimised.run(None, feeds), expected, atol=1e-5 * largest, where=str(sizes))
        compared += 1
    assert compared > 0
