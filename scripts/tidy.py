"""Runs clang-tidy on C files in parallel: `python scripts/tidy.py BUILD_FOLDER FILE...`.

The build compiles some files once for each instruction set; each is linted only once.
"""

import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

DATABASE = "compile_commands.json"
CLANG_TIDY = Path(sys.executable).with_name("clang-tidy")
# For files that this build leaves out, such as the fuzz targets, whose flags are guessed.
INCLUDES = [
    f"--extra-arg=-I{Path(__file__).resolve().parents[1] / name}" for name in ("include", "src")
]


def is_clean(database_folder: str, file: str) -> bool:
    command = [str(CLANG_TIDY), "--quiet", *INCLUDES, "-p", database_folder, file]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        print(result.stdout or result.stderr, end="", flush=True)
    return result.returncode == 0


def main(build_folder: str, *files: str) -> int:
    commands = json.loads(Path(build_folder, DATABASE).read_text())
    last_for_each_file = {command["file"]: command for command in commands}
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(os.cpu_count()) as pool:
        Path(folder, DATABASE).write_text(json.dumps(list(last_for_each_file.values())))
        clean = sum(pool.map(partial(is_clean, folder), files))
    print(f"clang-tidy: {clean} of {len(files)} files are clean")
    return int(clean != len(files))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
