"""CUDA graphs replay, with right answers, where other runtimes cannot use them."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from onnx import helper
from support.gpu import assert_near, needs_gpu, on_gpu
from support.graphs import assert_close, build, declare, i64, noise, op, open_session

import sard

pytestmark = needs_gpu

WEIGHTS = {"w": noise(64, 64) / 8}
X = noise(8, 64)


def layer(source, target):
    return [
        op("MatMul", f"{source} w", f"{target}_product"),
        op("Tanh", f"{target}_product", target),
    ]


def subgraph(nodes, inputs, outputs):
    ports = [declare(name, example) for name, example in inputs.items()]
    return helper.make_graph(nodes, "body", ports, [declare(name) for name in outputs])


def replays_of(model, all_feeds, **options):
    """Checks each run against the CPU."""
    gpu, cpu = on_gpu(model, **options), open_session(model)
    for feeds in all_feeds:
        assert_close(gpu.run(None, feeds), cpu.run(None, feeds), rtol=1e-4, atol=1e-4)
    return gpu.get_counters()["graph_replays"]


def fresh(count=5, **others):
    return [{"x": noise(8, 64, seed=seed)} | others for seed in range(count)]


def test_plain_runs_with_host_arrays_replay():
    assert replays_of(build(layer("x", "y"), {"x": X}, ["y"], WEIGHTS), fresh()) == 3


@pytest.mark.parametrize("option", ["cuda_graphs", "enable_cuda_graph", "trt_cuda_graph_enable"])
def test_graphs_can_be_switched_off(option):
    assert replays_of(build(layer("x", "y"), {"x": X}, ["y"], WEIGHTS), fresh(), **{option: 0}) == 0


def test_both_branches_of_an_if_replay():
    branches = {
        "then_branch": subgraph(layer("x", "a"), {}, ["a"]),
        "else_branch": subgraph([op("Exp", "x", "b")], {}, ["b"]),
    }
    feeds = [{"x": noise(8, 64, seed=i), "c": np.array(i % 2 == 0)} for i in range(8)]
    assert replays_of(build([op("If", "c", "y", **branches)], feeds[0], ["y"], WEIGHTS), feeds) == 4


def test_the_body_of_a_loop_replays():
    ports = {"i": i64(0), "go": np.array(True), "h": X}
    body = subgraph(
        [*layer("h", "next"), op("Identity", "go", "on")], ports, ["on", "next", "next"]
    )
    feeds = fresh(2, n=i64(10))
    model = build([op("Loop", "n _ x", "y all", body=body)], feeds[0], ["y", "all"], WEIGHTS)
    assert replays_of(model, feeds) == 18


def test_the_body_of_a_scan_replays():
    body = subgraph(
        [op("Add", "h row", "s"), *layer("s", "next")], {"h": X[0], "row": X[0]}, ["next"]
    )
    feeds = fresh(2, start=X[0])
    nodes = [op("Scan", "start x", "y", body=body, num_scan_inputs=1)]
    assert replays_of(build(nodes, feeds[0], ["y"], WEIGHTS), feeds) == 14


def test_the_pieces_around_a_host_node_replay():
    nodes = [*layer("x", "h"), op("Greater", "h x", "g"), op("NonZero", "g", "at")]
    nodes += [op("Transpose", "at", "pairs"), op("GatherND", "h pairs", "y")]
    assert replays_of(build(nodes, {"x": X}, ["y"], WEIGHTS), fresh()) == 6


def test_sequences_can_go_in_and_out():
    nodes = [op("ConcatFromSequence", "items", "x", axis=0), *layer("x", "h")]
    nodes += [op("SplitToSequence", "h", "y")]
    feeds = [{"items": [noise(3, 64, seed=i), noise(5, 64, seed=i)]} for i in range(5)]
    assert replays_of(build(nodes, feeds[0], ["y"], WEIGHTS), feeds) == 3


@pytest.mark.parametrize("batch", [1, 8])
def test_a_cache_that_grows_at_every_step_replays(batch):
    nodes = [*layer("x", "q"), op("Concat", "past q", "present", axis=2)]
    nodes += [op("Attention", "q present present", "a"), *layer("a", "y")]
    feeds = [{"x": noise(batch, 1, 1, 64), "past": noise(batch, 1, n, 64)} for n in range(200)]
    shapes = {"past": [batch, 1, "n", 64]}
    assert (
        replays_of(build(nodes, feeds[0], ["y", "present"], WEIGHTS, shapes=shapes), feeds) >= 180
    )


@pytest.mark.parametrize("options", [{}, {"cuda_libraries_only": 1}])
def test_new_addresses_never_meet_stale_memory(options):
    model = build([op("MatMul", "x w", "y")], {"x": X}, ["y"], WEIGHTS)
    session = on_gpu(model, precision="fp16", **options)
    inputs = [sard.OrtValue.ortvalue_from_numpy(feeds["x"], "cuda") for feeds in fresh(6)]
    outputs = []
    for value in inputs:
        binding = session.io_binding()
        binding.bind_ortvalue_input("x", value)
        binding.bind_output("y", "cuda")
        session.run_with_iobinding(binding)
        outputs += binding.get_outputs()
    assert {value.device_name() for value in outputs} == {"cuda"}
    assert_near([y.numpy() for y in outputs], [x.numpy() @ WEIGHTS["w"] for x in inputs], 2e-3)
    assert session.get_counters()["graph_replays"] == 4


def test_threads_capture_and_replay_at_once():
    nodes = [op("Conv", "x k", "c"), *layer("c", "y")]
    constants = WEIGHTS | {"k": noise(8, 8, 3, 3) / 8}
    model = build(nodes, {"x": X}, ["y"], constants, shapes={"x": [1, 8, "n", 66]})
    gpu, cpu = on_gpu(model), open_session(model)

    def work(seed):
        for step in range(60):
            feeds = {"x": noise(1, 8, 5 + step % 6, 66, seed=seed)}
            assert_near(gpu.run(None, feeds), cpu.run(None, feeds), 1e-4)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))
    assert gpu.get_counters()["graph_replays"] > 240
