"""IOBinding: inputs and outputs that stay in place, on any device, from one run to the next."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ._errors import InvalidArgument, error
from ._memory import HOST, device_named
from ._values import OrtValue, tensor_at

if TYPE_CHECKING:
    from ._native import Device, Value
    from ._options import RunOptions
    from ._session import InferenceSession


def _borrow(name: str, element_type: Any, shape: Any, device: Device, address: int) -> Value:
    if element_type is None or shape is None:
        raise ValueError(f"the buffer for '{name}' needs an element_type and a shape")
    if not address and all(shape):
        raise error(InvalidArgument, f"the buffer for '{name}' is a null pointer")
    return tensor_at(element_type, shape, device, address)


class IOBinding:
    """Keeps arrays and OrtValues alive. Memory bound by address is the caller's to keep."""

    def __init__(self, session: InferenceSession) -> None:
        self._session = session
        self.clear_binding_inputs()
        self.clear_binding_outputs()

    def clear_binding_inputs(self) -> None:
        self._inputs: list[Value | None] = [None] * len(self._session._inputs)

    def clear_binding_outputs(self) -> None:
        # An output that nobody binds stays on the engine's device, where it costs no copy.
        self._targets: list[Value | Device] = [self._session._engine.device()]
        self._targets *= len(self._session._outputs)
        self._bound: list[int] = []
        self._results: list[Value | Device] | list[Value] = self._targets

    def bind_cpu_input(self, name: str, arr_on_cpu: Any) -> None:
        index = self._session._engine.find_input(name)
        self._inputs[index] = self._session._convert_feed(index, arr_on_cpu)

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self.bind_cpu_input(name, ortvalue)

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: Any,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        device = device_named(device_type, device_id)
        self.bind_cpu_input(name, OrtValue(_borrow(name, element_type, shape, device, buffer_ptr)))

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Without a buffer, each run creates the output anew on the device."""
        device = device_named(device_type, device_id)
        if buffer_ptr is None:
            self._bind_target(name, device)
        else:
            self._bind_target(name, _borrow(name, element_type, shape, device, buffer_ptr))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._bind_target(name, ortvalue._value)

    def _bind_target(self, name: str, target: Value | Device) -> None:
        index = self._session._engine.find_output(name)
        self._targets[index] = target
        self._results = [*self._results[:index], target, *self._results[index + 1 :]]
        if index not in self._bound:
            self._bound.append(index)

    def _run(self, session: InferenceSession, run_options: RunOptions | None) -> None:
        if session is not self._session:
            raise error(InvalidArgument, "the binding was made by another session")
        if not self._bound:
            raise error(InvalidArgument, "no output is bound, expected at least one")
        self._results = session._run_values(self._inputs, self._targets, run_options)

    def get_outputs(self) -> list[OrtValue]:
        """The bound outputs, in the order in which they were bound."""
        values = []
        for index in self._bound:
            result = self._results[index]
            if isinstance(result, tuple):
                name = self._session._outputs[index][0]
                raise RuntimeError(f"output '{name}' has no value yet: run the binding first")
            values.append(OrtValue(result))
        return values

    def copy_outputs_to_cpu(self) -> list[Any]:
        from copy import deepcopy

        return [
            value.numpy()
            if value.is_tensor() and value._value.layout()[2] != HOST
            else deepcopy(value.numpy())
            for value in self.get_outputs()
        ]

    def synchronize_inputs(self) -> None:
        """Has nothing to wait for: a copy is complete when its call returns."""

    def synchronize_outputs(self) -> None:
        """Has nothing to wait for: a run is complete when its call returns."""
