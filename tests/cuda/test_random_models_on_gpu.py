"""The optimiser's random models, against reference kernels on the graph as written.

SARD_RANDOM_GRAPHS sets how many are tried for each choice of options.
"""

import os
from pathlib import Path

import numpy as np
import pytest
from support.gpu import needs_gpu, on_gpu
from support.graphs import REFERENCE, assert_close, run

pytestmark = needs_gpu
COUNT = int(os.environ.get("SARD_RANDOM_GRAPHS", "60"))


@pytest.mark.parametrize("seed", range(COUNT))
@pytest.mark.parametrize(
    "options", [{}, {"precision": "fp16"}, {"precision": "fp16", "optimization": "none"}], ids=str
)
def test_a_random_model_gives_the_reference_answer(seed, options, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "opt")
    from growing import grow

    sketch = grow(seed)
    expected = run(sketch.model(), sketch.feeds, **REFERENCE)
    has_halves = any(array.dtype == np.float16 for array in [*sketch.feeds.values(), *expected])
    share = 3e-2 if options or has_halves else 2e-4
    session = on_gpu(sketch.model(), **options)
    for _ in range(3):  # Launched, captured and replayed.
        for got, want in zip(session.run(None, sketch.feeds), expected, strict=True):
            assert_close(got, want, rtol=0, atol=share * np.abs(want.astype(float)).max(initial=1))
