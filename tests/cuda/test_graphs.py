"""CUDA graphs replay, with right answers, where other runtimes cannot use them."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from kernel_cases import dense_layers
from support.gpu import assert_near, needs_gpu, on_gpu
from support.graphs import assert_close, build, noise, op, open_session

import sard

pytestmark = needs_gpu

WEIGHTS = {"w": noise(64, 64) / 8}
X = noise(8, 64)


def layer(source, target):
    return [
        op("MatMul", f"{source} w", f"{target}_product"),
        op("Tanh", f"{target}_product", target),
    ]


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


@pytest.mark.parametrize("options", [{}, {"gpu_products": "library"}])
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


def test_threads_with_changing_shapes_tune_once_and_give_a_lone_callers_answers():
    model, _ = dense_layers((1,), 512, 1024, "Gelu")
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "rows"
    session = on_gpu(model, precision="fp16")
    all_feeds = [{"x": noise(rows, 512)} for rows in (1, 7, 130, 900, 1700, 2048)]

    def work(seed):
        order = np.random.default_rng(seed).permutation(5 * len(all_feeds)) % len(all_feeds)
        return [(index, session.run(None, all_feeds[index])) for index in order]

    with ThreadPoolExecutor(8) as pool:
        answers = [pair for pairs in pool.map(work, range(8)) for pair in pairs]
    alone = [session.run(None, feeds) for feeds in all_feeds]
    for index, answer in answers:
        assert_near(answer, alone[index], 4e-3)
    assert_near(alone[-1], open_session(model).run(None, all_feeds[-1]), 4e-3)
