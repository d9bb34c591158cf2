"""Every model of the zoo gives ONNX Runtime's answers."""

from functools import partial

import numpy as np
import onnx
import onnxruntime
import pytest
from support.graphs import declare

import sard
from zoo import MODELS, fetch
from zoo.agreement import check_answers, check_outputs, reference_answers
from zoo.decoding import next_step


@pytest.mark.parametrize("name", MODELS)
def test_answers_agree_at_every_size(name):
    model = fetch(name)
    run = partial(sard.InferenceSession(model.path).run, None)
    first = run(model.feeds())
    check_answers(name, model.cases(), run)
    # Other shapes have been through the same memory since.
    np.testing.assert_equal(run(model.feeds()), first)


@pytest.mark.parametrize("case", ["prompt", "batch2-prompt"])
@pytest.mark.parametrize("name", ["gpt2", "gpt2-dynamo", "llama", "llama-dynamo", "llama-gqa"])
def test_generation_from_its_own_cache_agrees_at_every_step(name, case):
    model = fetch(name)
    session = sard.InferenceSession(model.path)
    our_feeds = their_feeds = model.feeds(case)
    for step in range(6):
        ours, theirs = session.run(None, our_feeds), reference_answers(name, their_feeds)
        check_outputs(ours, theirs, f"step {step}")
        tokens = theirs[0][:, -1:].argmax(-1)
        our_feeds = next_step(session, ours, tokens)
        their_feeds = next_step(session, theirs, tokens)


def test_the_detector_finds_many_boxes_and_their_number_depends_on_the_picture():
    model = fetch("faster-rcnn")
    session = sard.InferenceSession(model.path)
    counts = [len(session.run(["boxes"], feeds)[0]) for feeds in model.cases().values()]
    assert min(counts) >= 10
    assert len(set(counts)) > 1


def test_kokoro_agrees_closely_on_both_sides_of_its_noisy_phases():
    stored = fetch("kokoro")
    model = onnx.load(stored.path)
    nodes = {
        node.name.removeprefix("/decoder/decoder/generator/"): node for node in model.graph.node
    }
    angles, spectrum = nodes["m_source/l_sin_gen/Sin"].input[0], nodes["Concat_3"].output[0]
    for name in (angles, spectrum):
        model.graph.output.add(name=name)
    *expected, given = onnxruntime.InferenceSession(model.SerializeToString()).run(
        None, stored.feeds()
    )

    nodes["Concat_3"].output[0] = "unused"
    model.graph.input.append(declare(spectrum, given))
    found = sard.InferenceSession(model.SerializeToString()).run(
        None, stored.feeds() | {spectrum: given}
    )
    check_outputs(found[:2], expected, "with ONNX Runtime's spectrum")
