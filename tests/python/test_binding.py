"""OrtValue, IOBinding and DLPack."""

import gc
import weakref

import ml_dtypes
import numpy as np
import pytest
from support import graphs
from support.front import PAIR, identity, session

import sard
from sard import OrtValue


def test_a_value_shares_an_arrays_memory_and_describes_it():
    array = np.float32([[1, 2]])
    value = OrtValue.ortvalue_from_numpy(array)
    assert value.data_ptr() == array.ctypes.data == value.numpy().ctypes.data
    assert (value.shape(), value.data_type(), value.device_name()) == (
        [1, 2],
        "tensor(float)",
        "cpu",
    )
    value.update_inplace(np.float32([[3, 4]]))
    assert array.tolist() == [[3, 4]]
    with pytest.raises(sard.InvalidArgument, match="one type and shape"):
        value.update_inplace(np.float32([3, 4]))


@pytest.mark.parametrize("wrap", [OrtValue.ortvalue_from_numpy, OrtValue.from_dlpack])
@pytest.mark.parametrize("unwrap", [OrtValue.numpy, np.from_dlpack, OrtValue.__dlpack__])
def test_shared_memory_lives_exactly_as_long_as_its_last_user(wrap, unwrap):
    array = np.arange(4)
    watcher = weakref.ref(array)
    user = unwrap(wrap(array))
    del array
    gc.collect()
    assert watcher() is not None
    del user
    gc.collect()
    assert watcher() is None


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64, np.float16, np.complex64])
def test_dlpack_carries_types_and_strides_both_ways(dtype):
    array = np.arange(12).reshape(3, 4).astype(dtype)[1:, ::-2]
    value = OrtValue.from_dlpack(array)
    np.testing.assert_array_equal(value.numpy(), array, strict=True)
    np.testing.assert_array_equal(np.from_dlpack(value), array, strict=True)
    assert np.shares_memory(np.from_dlpack(value), array)
    assert not np.shares_memory(np.from_dlpack(value, copy=True), array)


def test_a_dlpack_capsule_serves_once():
    capsule = np.arange(3).__dlpack__()
    assert OrtValue.from_dlpack(capsule).numpy().tolist() == [0, 1, 2]
    with pytest.raises(TypeError, match="unused"):
        OrtValue.from_dlpack(capsule)


def test_bits_can_be_given_an_onnx_type():
    value = OrtValue.ortvalue_from_numpy_with_onnx_type(np.uint16([0x3FC0]), 16)
    np.testing.assert_array_equal(value.numpy(), np.array([1.5], ml_dtypes.bfloat16), strict=True)


def test_run_with_ort_values_chains_without_numpy():
    running = session(identity("seq(float[N])"))
    (first,) = running.run_with_ort_values(None, {"x": [[1], [2, 3]]})
    assert (first.is_tensor_sequence(), first.data_type()) == (True, "seq(tensor(float))")
    (second,) = running.run_with_ort_values(["y"], {"x": first})
    assert [item.tolist() for item in second.numpy()] == [[1], [2, 3]]


def test_a_binding_reads_and_fills_the_callers_memory_on_every_run():
    running = session(PAIR)
    a, b, gap = np.float32([[5, 7]]), np.float32([[1, 2]]), np.zeros((1, 2), np.float32)
    binding = running.io_binding()
    binding.bind_cpu_input("a", a)
    binding.bind_input("b", "cpu", 0, np.float32, b.shape, b.ctypes.data)
    binding.bind_output("gap", "cpu", 0, np.float32, gap.shape, gap.ctypes.data)
    binding.bind_output("sum")
    running.run_with_iobinding(binding)
    copies = binding.copy_outputs_to_cpu()
    a += 10
    running.run_with_iobinding(binding)
    assert [copy.tolist() for copy in copies] == [[[4, 5]], [[6, 9]]]
    assert gap.tolist() == [[14, 15]]
    assert binding.get_outputs()[1].numpy().tolist() == [[16, 19]]


def test_an_output_may_be_bound_to_an_inputs_memory():
    running = session("g(float[2,2] x) => (float[2,2] y) { y = MatMul(x, x) }")
    value = OrtValue.ortvalue_from_numpy(np.float32([[1, 2], [3, 4]]))
    binding = running.io_binding()
    binding.bind_ortvalue_input("x", value)
    binding.bind_ortvalue_output("y", value)
    running.run_with_iobinding(binding)
    assert value.numpy().tolist() == [[7, 10], [15, 22]]


def test_mistakes_in_a_binding_are_named():
    running = session(identity("float[N]"))
    binding = running.io_binding()
    with pytest.raises(sard.InvalidArgument, match="no output is bound"):
        running.run_with_iobinding(binding)
    with pytest.raises(sard.InvalidArgument, match="null pointer"):
        binding.bind_input("x", "cpu", 0, np.float32, [2], 0)
    binding.bind_ortvalue_output("y", OrtValue.ortvalue_from_shape_and_type([3], np.float32))
    with pytest.raises(sard.InvalidArgument, match="'x' is missing"):
        running.run_with_iobinding(binding)
    binding.bind_cpu_input("x", np.float32([1, 2]))
    with pytest.raises(sard.InvalidArgument, match="output 'y'"):
        running.run_with_iobinding(binding)
    with pytest.raises(sard.InvalidArgument, match="another session"):
        session(identity("float[N]")).run_with_iobinding(binding)


def test_a_state_updated_in_place_still_gives_its_old_value():
    state = graphs.f32([1, 2, 3])
    nodes = [graphs.op("Neg", "state", "new"), graphs.op("Identity", "state", "old")]
    session = graphs.open_session(graphs.build(nodes, {"state": state}, ["new", "old"]))
    held, old = (sard.OrtValue.ortvalue_from_shape_and_type([3], np.float32) for _ in range(2))
    held.update_inplace(state)
    binding = session.io_binding()
    binding.bind_ortvalue_input("state", held)
    binding.bind_ortvalue_output("new", held)
    binding.bind_ortvalue_output("old", old)
    session.run_with_iobinding(binding)
    assert held.numpy().tolist() == [-1, -2, -3]
    assert old.numpy().tolist() == [1, 2, 3]
