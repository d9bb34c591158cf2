"""Starts the `sard` command, which pip puts in this package so that it finds NVIDIA's beside it."""

import os
import signal
import sys
from typing import NoReturn

from . import _native


def main() -> NoReturn:
    program = os.path.join(os.path.dirname(_native.__file__), "sard")
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, which would be inherited.
    os.execv(program, [program, *sys.argv[1:]])
