"""Runs a sketch with and without the optimiser."""

import numpy as np
import onnx
from support.graphs import REFERENCE, assert_close, open_session, run


def optimised_graph(model, folder, **options):
    open_session(model, optimized_model_path=folder / "optimised.onnx", **options)
    return onnx.load(folder / "optimised.onnx").graph


def plain_answers(sketch):
    return run(sketch.model(), sketch.feeds, **REFERENCE)


def assert_answers(sketch, expected, **options):
    """Errors are measured against the largest finite value, and the narrowest float involved."""
    found = run(sketch.model(), sketch.feeds, **options)
    has_halves = any(array.dtype == np.float16 for array in [*sketch.feeds.values(), *expected])
    tolerance = 2e-2 if has_halves else 1e-12 if sketch.dtype == np.float64 else 1e-4
    for name, actual, wanted in zip(sketch.outputs, found, expected, strict=True):
        finite = wanted[np.isfinite(wanted)].astype(np.float64)
        largest = np.abs(finite).max(initial=1)
        assert_close(actual, wanted, rtol=0, atol=tolerance * largest, where=name)
