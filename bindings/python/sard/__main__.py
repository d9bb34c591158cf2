"""Runs a Python program with Sard in place of ONNX Runtime.

usage: python -m sard PROGRAM.py [ARGUMENT]...
       python -m sard -m MODULE [ARGUMENT]...
"""

import os
import runpy
import sys

from . import replace_onnxruntime


def main(arguments: list[str]) -> None:
    match arguments:
        case ["-h" | "--help"]:
            print(__doc__, end="")
        case ["-m", module, *rest]:
            replace_onnxruntime()
            sys.argv = [module, *rest]
            runpy.run_module(module, run_name="__main__", alter_sys=True)
        case [program, *_] if not program.startswith("-"):
            if not os.path.exists(program):
                sys.exit(f"sard: there is no program at {program}")
            replace_onnxruntime()
            sys.argv = arguments
            if not sys.flags.safe_path:  # Python would start with the program's folder.
                sys.path[0] = os.path.dirname(os.path.realpath(program))
            runpy.run_path(program, run_name="__main__")
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    main(sys.argv[1:])
