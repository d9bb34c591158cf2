"""Makes the replacement again in a process that multiprocessing starts afresh.

Such a process inherits sys.path, in which this folder comes before ONNX Runtime's.
"""

import importlib
import sys

import sard

# An import gives whatever this entry holds when the module has run.
del sys.modules["onnxruntime"]
sard.replace_onnxruntime()
importlib.import_module("onnxruntime")
