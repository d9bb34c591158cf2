"""The place where ONNX Runtime keeps its exception classes."""

from . import onnxruntime_pybind11_state as onnxruntime_pybind11_state
