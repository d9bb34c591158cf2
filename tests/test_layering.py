"""The rules on what may include what, which docs/architecture.md explains."""

import re
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parent.parent

# A folder may use those in the rows before its own.
LAYERS = [
    ["include"],
    ["src/base"],
    ["src/ir"],
    ["src/ops"],
    ["src/onnx"],
    ["src/opt"],
    ["src/plan"],
    ["src/cpu", "src/cuda"],
    ["src/runtime"],
]
# These see the public header alone, and the first two the operating system through one more.
# Python also takes libraries of custom operators from src/ort.
CLIENTS = ["src/ort", "cli", "bindings", "examples"]
HOSTED = CLIENTS[:2]

ALLOWED = {
    folder: {folder}.union(*LAYERS[:row]) for row, layer in enumerate(LAYERS) for folder in layer
} | {client: {client, "include"} for client in CLIENTS}

INCLUDE = re.compile(r'^\s*#\s*include\s*["<](.+?)[">]', re.MULTILINE)
SYSTEM_HEADER = re.compile(r"(sys|linux)/.*|(dirent|dlfcn|fcntl|pthread|sched|unistd|windows)\.h")


def folder_of(root, file):
    return next((folder for folder in ALLOWED if file.is_relative_to(root / folder)), None)


def forbidden_includes(root):
    for top in {folder.split("/")[0] for folder in ALLOWED}:
        for file in sorted((root / top).rglob("*.[ch]")):
            place = file.relative_to(root)
            folder = folder_of(root, file)
            if folder is None:
                yield f"{place} is in no layer"
                continue
            for name in INCLUDE.findall(file.read_text()):
                if not may_include(root, file, folder, name):
                    yield f"{place} includes {name}"


def may_include(root, file, folder, name):
    if folder in HOSTED and name == "base/host.h":
        return True
    if folder == "bindings" and name == "ort/operator_library.h":
        return True
    for base in (file.parent, root / "src", root / "include", root):
        if (base / name).is_file():
            return folder_of(root, (base / name).resolve()) in ALLOWED[folder]
    return folder in ("src/base", *CLIENTS[2:]) or not SYSTEM_HEADER.fullmatch(name)


def test_every_folder_includes_only_what_its_layer_allows():
    assert list(forbidden_includes(REPOSITORY.resolve())) == []


@pytest.mark.parametrize(
    ("file", "name"),
    [
        ("src/base/a.c", "ir/graph.h"),
        ("src/base/a.c", "../ir/graph.h"),
        ("src/cuda/a.c", "cpu/gemm.h"),
        ("cli/a.c", "ir/graph.h"),
        ("src/ops/a.c", "unistd.h"),
    ],
)
def test_a_forbidden_include_is_found(tmp_path, file, name):
    contents = {"src/ir/graph.h": "", "src/cpu/gemm.h": "", file: f'#include "{name}"'}
    for path, text in contents.items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(text)
    assert list(forbidden_includes(tmp_path.resolve())) == [f"{file} includes {name}"]


def test_the_stand_in_for_the_gpu_back_end_has_each_of_its_functions():
    """Only the WebAssembly build links it, so no other would notice a gap."""
    declared, defined = (
        set(re.findall(r"^\w[\w *]*\b(cuda_\w+)\(", (REPOSITORY / file).read_text(), re.MULTILINE))
        for file in ("src/cuda/cuda.h", "src/cuda/absent.c")
    )
    assert declared == defined != set()
