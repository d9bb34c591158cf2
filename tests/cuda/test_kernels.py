"""Each kernel against the CPU's answers."""

import kernel_cases
import pytest
import training_cases
from support.gpu import assert_near, host_steps, needs_gpu, on_gpu, steps_of, traced
from support.graphs import run

pytestmark = needs_gpu
CASES = kernel_cases.CASES | training_cases.CASES


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_the_cpu_step_by_step_and_as_a_graph(name, tmp_path):
    case = CASES[name]
    expected = run(case.model, case.feeds)
    stepping = traced(case.model, tmp_path, **case.options)
    assert_near(stepping.run(None, case.feeds), expected, case.tolerance)
    steps = steps_of(stepping)
    assert host_steps(steps) == []
    assert case.kernel in [step["kernel"] for step in steps]

    session = on_gpu(case.model, **case.options)
    for _ in range(3):
        assert_near(session.run(None, case.feeds), expected, case.tolerance)
    assert session.get_counters()["graph_replays"] == 1
