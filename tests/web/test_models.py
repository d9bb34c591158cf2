"""Real models and the ONNX standard's own cases give this machine's answers in Chromium."""

import warnings

import numpy as np
import onnx
import pytest
from onnx.backend.test.loader import load_model_tests
from platforms.answers import NAMES, answer, assert_agrees, prepare
from support.graphs import assert_close

from bench.web.browser import decode, encode

ELEMENTS = "bool float16 float32 float64 int8 int16 int32 int64 uint8 uint16 uint32 uint64 object"

# They need PCRE2 or a decoder of images, or their answers are random.
LEFT_OUT = {"RegexFullMatch", "ImageDecoder", "Bernoulli", "RandomUniformLike"}


def answer_in(page, files, model, feeds, **flags):
    link = files / f"{model.parent.name}-{model.name}"
    if not link.exists():
        link.symlink_to(model)
    outputs = page.evaluate(
        "async (job) => (await import('/tests/models.js')).answer(job)",
        {
            "model": f"/files/{link.name}",
            "feeds": {name: encode(array) for name, array in feeds.items()},
            "flags": flags,
        },
    )
    return [decode(output) for output in outputs]


@pytest.mark.parametrize("name", NAMES)
def test_a_model_gives_the_same_answers(page, files, simd, name):
    sample = prepare(name)
    outputs = answer_in(page, files, sample.model, sample.feeds, simd=simd, numThreads=1)
    assert_agrees(sample, outputs)


@pytest.mark.parametrize("name", NAMES)
def test_an_engine_saved_here_runs_there_on_three_threads(page, files, name):
    sample = prepare(name)
    assert_agrees(sample, answer_in(page, files, sample.engine, sample.feeds, numThreads=3))


def is_plain(value):
    return isinstance(value, np.ndarray | np.generic) and value.dtype.name in ELEMENTS.split()


@pytest.fixture(scope="module")
def standard_cases(tmp_path_factory):
    """Those whose inputs and outputs JavaScript has arrays for."""
    folder, cases = tmp_path_factory.mktemp("standard"), []
    with warnings.catch_warnings(action="ignore"):  # Making the cases overflows on purpose.
        found = load_model_tests(kind="node")
    for case in found:
        graph, (inputs, outputs) = case.model.graph, case.data_sets[0]
        ports = [*graph.input, *graph.output]
        if (
            all(map(is_plain, [*inputs, *outputs]))
            and all(port.type.HasField("tensor_type") for port in ports)
            and not any(node.op_type in LEFT_OUT for node in graph.node)
        ):
            path = folder / f"{case.name}.onnx"
            onnx.save(case.model, path)
            feeds = {port.name: np.asarray(x) for port, x in zip(graph.input, inputs, strict=True)}
            cases.append((case, path, feeds, list(answer(path, feeds).values())))
    assert len(cases) > 1200
    return cases


def test_the_standards_cases_give_the_same_answers(page, files, simd, standard_cases):
    failures = []
    for case, path, feeds, expected in standard_cases:
        try:
            outputs = answer_in(page, files, path, feeds, simd=simd)
            for got, want in zip(outputs, expected, strict=True):
                assert_close(got, want)
        except Exception as error:
            failures.append(f"{case.name}: {str(error)[:300]}")
    assert not failures, "\n".join(failures)
