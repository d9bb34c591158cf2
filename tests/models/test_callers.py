"""Eight threads on one engine of a real model, with shapes that change from run to run."""

import os

import numpy as np
import pytest
from support.front import BUILD, execute

import sard
from zoo import StoredModel, fetch

# `make test-races` names a build that has the thread sanitizer.
CALLERS = os.environ.get("SARD_CALLERS", BUILD / "tests/callers")

# For each case, the sizes of the inputs' last axes. The detector enlarges a picture until its
# longer side is 640, so narrow ones keep it quick under the sanitizer.
SIZES = {
    "minilm": [(1, 7), (2, 5), (1, 19), (3, 2)],
    "faster-rcnn": [(16, 320), (320, 16), (32, 320)],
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
    assert (result.stdout, result.stderr) == ("16 runs agreed\n", "")
