"""If, Loop and Scan as conditional nodes of a CUDA graph, and where the host has to steer."""

import threading

import numpy as np
import pytest
from control_cases import CONDITIONAL, CONSTANTS, GOES_ON, STEERED, branch, case, layer, loop
from support.gpu import assert_near, needs_gpu, on_gpu, traced
from support.graphs import build, i64, noise, op, open_session, run

import sard

pytestmark = needs_gpu


def counters_after(session, model, all_feeds):
    cpu = open_session(model)
    for feeds in all_feeds:
        assert_near(session.run(None, feeds), cpu.run(None, feeds), 1e-4)
    return session.get_counters()


@pytest.mark.parametrize("options", [{}, {"gpu_products": "library"}])
@pytest.mark.parametrize("name", CONDITIONAL)
def test_one_graph_serves_every_branch_and_count_of_trips(name, options):
    model, all_feeds = CONDITIONAL[name]
    counters = counters_after(on_gpu(model, **options), model, all_feeds)
    assert [counters[name] for name in ("direct_launches", "graph_captures", "graph_replays")] == [
        1,
        1,
        len(all_feeds) - 2,
    ]


@pytest.mark.parametrize("name", CONDITIONAL)
def test_the_answers_are_the_same_without_graphs_and_step_by_step(name, tmp_path):
    model, all_feeds = CONDITIONAL[name]
    for session in on_gpu(model, cuda_graphs=0), traced(model, tmp_path):
        assert counters_after(session, model, all_feeds)["graph_captures"] == 0


@pytest.mark.parametrize("name", STEERED)
def test_subgraphs_replay_where_the_host_steers(name):
    model, all_feeds = STEERED[name]
    assert counters_after(on_gpu(model), model, all_feeds)["graph_replays"] > 0


def test_a_branch_that_cannot_take_the_shapes_fails_only_when_taken():
    nodes = [branch("c", "y", [op("MatMul", "x w", "a")], [op("Add", "x row", "b")])]
    feeds = {"x": noise(8, 1), "c": np.array(False)}
    model = build(nodes, feeds, ["y"], CONSTANTS | {"row": noise(64)}, shapes={"x": [8, "n"]})
    session = on_gpu(model)
    for _ in range(3):
        assert_near(session.run(None, feeds), run(model, feeds), 0)
        with pytest.raises(sard.InvalidArgument, match=r"\(If\).*\(MatMul\)"):
            session.run(None, feeds | {"c": np.array(True)})
    assert session.get_counters()["graph_captures"] == 1


def test_a_bad_index_ends_a_long_loop():
    body = [op("Gather", "x i", "row"), op("Add", "h row", "next"), GOES_ON]
    model, (feeds, *_) = case([loop("n _ x", "y", body, "h", "on next")], "y", n=[8])
    session = on_gpu(model)
    for _ in range(3):
        with pytest.raises(sard.InvalidArgument, match="index 8 is out of range"):
            session.run(None, feeds | {"n": i64(1 << 60)})
        assert_near(session.run(None, feeds), run(model, feeds), 1e-6)


def test_a_long_loop_can_be_cancelled_before_and_after_its_capture():
    model, (feeds, *_) = CONDITIONAL["Loop with a count"]
    session = on_gpu(model)
    for _ in range(3):
        session.run(None, feeds)
        options = sard.RunOptions()
        threading.Timer(0.05, setattr, (options, "terminate", True)).start()
        with pytest.raises(Exception, match="cancelled"):
            session.run(None, feeds | {"n": i64(1 << 60)}, options)
    assert_near(session.run(None, feeds), run(model, feeds), 1e-4)


def test_branches_share_their_weights_on_the_gpu():
    nodes = [branch("c", "y", layer("x", "a"), [op("MatMul", "x w", "b")])]
    feeds, weights = {"x": noise(1, 1024), "c": np.array(True)}, noise(1024, 1024) / 32
    model = build(nodes, feeds, ["y"], {"w": weights})
    session = on_gpu(model, gpu_mem_limit=3 * weights.nbytes // 2)
    assert_near(session.run(None, feeds), run(model, feeds), 1e-4)
