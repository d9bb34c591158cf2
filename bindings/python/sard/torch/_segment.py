"""A stretch of a traced graph that runs as one engine."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._C._dynamo.guards import _empty_strided_cpu, _empty_strided_cuda
from torch.fx import Node

from .. import _native
from ._builder import Builder
from ._lowering import lower, tensors_of
from ._sizes import calculator, memory_order, sizes_of, symbols_in

_WARNINGS = 2
_DEFAULT_STREAM = 1  # CUDA's handle for it. PyTorch has zero, which to Sard means no stream.


def _settings(device: torch.device, stream: int) -> list[tuple[str, str]]:
    if device.type == "cpu":
        return [("threads", str(torch.get_num_threads()))]
    return [
        ("device", str(device)),
        ("cuda_stream", str(stream or _DEFAULT_STREAM)),
        ("cuda_asynchronous", "1"),
        ("tf32", str(int(torch.backends.cuda.matmul.fp32_precision == "tf32"))),
    ]


class Segment:
    """Called with the inputs and then the values of `symbols`, it returns the outputs.

    PyTorch owns all memory. The outputs are laid out as they were traced.
    """

    def __init__(
        self, inputs: Sequence[Node], nodes: Sequence[Node], outputs: Sequence[Node]
    ) -> None:
        self.__name__ = "segment"  # For the code that FX generates.
        self._input_count = len(inputs)
        results = [tensors_of(node)[0] for node in outputs]
        self._device = results[0].device
        self._dtypes = [result.dtype for result in results]
        orders = [memory_order(result) or [] for result in results]
        self._permuted = [(i, order) for i, order in enumerate(orders) if order != sorted(order)]

        builder, values = Builder(), {}
        for node in inputs:
            tensor = tensors_of(node)[0]
            values[node] = builder.add_input(node.name, tensor.dtype, sizes_of(tensor.shape))
        for node in nodes:
            values[node] = lower(builder, node, values.__getitem__)
        # An engine writes dense outputs, so it is shown each with its axes in the order of memory.
        for node, order in zip(outputs, orders, strict=True):
            shape = tuple(values[node].shape[axis] for axis in order)
            builder.add_output(builder.transpose(values[node], order), shape)
        self.model = builder.model()

        layouts = [(sizes_of(result.shape), sizes_of(result.stride())) for result in results]
        sizes = [size for shape, strides in layouts for size in shape + strides]
        self.symbols = sorted(symbols_in([*sizes, *builder.sizes]), key=str)
        self._measure = calculator((layouts, list(builder.sizes)), self.symbols)
        self._engines: dict[int, _native.Engine] = {}

    def load(self) -> _native.Engine:
        """The engine for PyTorch's current stream."""
        index = self._device.index
        stream = torch._C._cuda_getCurrentRawStream(index) if self._device.type == "cuda" else 0
        if stream not in self._engines:
            settings = _settings(self._device, stream)
            self._engines[stream] = _native.Engine(self.model, settings, _WARNINGS)
        return self._engines[stream]

    def __call__(self, *arguments: Any) -> list[Tensor]:
        if self._device.type == "cpu":
            return self._run(arguments, _empty_strided_cpu)
        with torch.cuda._DeviceGuard(self._device.index):
            return self._run(arguments, _empty_strided_cuda)

    def _run(self, arguments: Sequence[Any], allocate: Callable[..., Tensor]) -> list[Tensor]:
        layouts, sizes = self._measure(*arguments[self._input_count :])
        outputs = [
            allocate(*layout, dtype) for layout, dtype in zip(layouts, self._dtypes, strict=True)
        ]
        targets = outputs.copy()
        for position, order in self._permuted:
            targets[position] = outputs[position].permute(order)
        carriers = [allocate((0, size), (0, 0), torch.float32) for size in sizes]
        self.load().fill(
            [*arguments[: self._input_count], *carriers, *targets],
            lambda size: allocate((size,), (1,), torch.uint8),
        )
        return outputs
