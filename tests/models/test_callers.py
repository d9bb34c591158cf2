"""Eight threads on one engine of a real model, with shapes that change from run to run."""

import os

import numpy as np
import pytest
from support.front import BUILD, execute

import sard
from zoo import StoredModel, fetch

# `make test-races` names a build that has the thread sanitizer.
CALLERS = os.environ.get("SARD_CALLERS", BUILD / "tests/callers")

# For each case, the sizes of the inputs' last axes.
SIZES = {
    "minilm": [(1, 7), (2, 19), (1, 33), (3, 12), (1, 48)],
    "faster-rcnn": [(96, 128), (128, 96), (80, 160)],
}


def resized(array, sizes):
    for axis, size in enumerate(sizes, -len(sizes)):
        array = array.take(np.arange(size) * array.shape[axis] // size, axis)
    return array


@pytest.mark.parametrize("name", SIZES)
def test_eight_threads_get_a_lone_callers_bits(name, tmp_path):
    model, cases = fetch(name), StoredModel(tmp_path)
    session, shapes = sard.InferenceSession(model.path), set()
    for number, sizes in enumerate(SIZES[name]):
        feeds = {port: resized(array, sizes) for port, array in model.feeds().items()}
        cases.store(str(number), feeds)
        shapes.add(session.run(None, feeds)[0].shape)
    assert len(shapes) > 1
    result = execute(CALLERS, model.path, *sorted(tmp_path.glob("cases/*")))
    assert (result.stdout, result.stderr) == ("24 runs agreed\n", "")
