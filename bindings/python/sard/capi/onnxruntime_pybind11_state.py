"""Sard's classes, under the module name that ONNX Runtime has for them."""

from sard import *  # noqa: F403
from sard import NotImplemented as NotImplemented
