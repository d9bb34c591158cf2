"""What `sard.backend` offers beyond the calls that ONNX's suite makes."""

import pytest
from support.graphs import assert_close, build_op, f32, op

import sard.backend

MODEL, FEEDS = build_op("Neg", [f32([1, -2])])


@pytest.mark.parametrize("inputs", [FEEDS, [FEEDS["in0"]], FEEDS["in0"]])
def test_inputs_come_by_name_by_position_or_alone(inputs):
    assert_close(sard.backend.run_model(MODEL, inputs, intra_op_num_threads=1), [f32([-1, 2])])


def test_a_wrong_device_option_or_number_of_inputs_is_refused():
    with pytest.raises(ValueError, match="'TPU' is not available"):
        sard.backend.prepare(MODEL, "TPU")
    with pytest.raises(TypeError, match="'speed' is not an attribute of SessionOptions"):
        sard.backend.prepare(MODEL, speed=11)
    with pytest.raises(ValueError, match="0 inputs were given, expected 1"):
        sard.backend.run_model(MODEL, [])


def test_a_single_node_runs_at_the_opset_asked_for():
    x = f32([[1, -2]])
    assert_close(sard.backend.run_node(op("Clip", "x _ high", "y"), [x, f32(0)]), [f32([[0, -2]])])
    old = op("Squeeze", "x", "y", axes=[0])
    assert_close(sard.backend.run_node(old, [x], opset_version=11), [x[0]])
    with pytest.raises(ValueError, match="2 inputs were given, expected 1"):
        sard.backend.run_node(old, [x, x])
