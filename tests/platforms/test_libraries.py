"""What the cross-built libraries export and need, and that the NuGet package carries them."""

import re
import zipfile

import pytest
from emulators import build_of
from support.front import BUILD, REPOSITORY, execute

HEADER = (REPOSITORY / "include/sard.h").read_text()
PUBLIC = set(re.findall(r"^SARD_API [^(;]*?(\w+)\(", HEADER, re.MULTILINE))
WINDOWS = build_of("windows-x64")


def describe(file):
    return execute("x86_64-w64-mingw32-objdump", "--private-headers", WINDOWS / file).stdout


def exports(file):
    """Each name's number."""
    table = describe(file).split("[Ordinal/Name Pointer] Table\n")[-1].split("\n\n")[0]
    return {name: int(index) + 1 for index, name in re.findall(r"\[ *(\d+)\] (\w+)", table)}


@pytest.mark.parametrize("file", ["sard.dll", "sard.exe", "ort/onnxruntime.dll"])
def test_a_windows_binary_needs_only_what_windows_has(file):
    needed = set(re.findall(r"DLL Name: (\S+)", describe(file)))
    assert {name.lower() for name in needed} - {"shell32.dll"} == {"kernel32.dll", "msvcrt.dll"}


def test_sard_dll_exports_the_public_functions_alone():
    assert set(exports("sard.dll")) == PUBLIC


def test_onnxruntime_dll_has_the_numbers_that_import_libraries_ask_for():
    numbers = exports("ort/onnxruntime.dll")
    assert numbers["OrtGetApiBase"] == 1
    assert numbers["OrtSessionOptionsAppendExecutionProvider_CPU"] == 2


def test_the_macos_library_is_for_arm64_and_has_the_public_functions():
    content = (build_of("macos-arm64") / "libsard.dylib").read_bytes()
    assert content[:8] == bytes.fromhex("cffaedfe 0c000001")
    assert {name for name in PUBLIC if f"_{name}\0".encode() not in content} == set()


@pytest.mark.parametrize(
    ("runtime", "library"),
    [
        ("linux-x64", BUILD / "libsard.so"),
        ("linux-arm64", build_of("linux-arm64") / "libsard.so"),
        ("win-x64", WINDOWS / "sard.dll"),
    ],
)
def test_the_nuget_package_carries_the_library(runtime, library):
    (path,) = (BUILD / "dotnet").glob("Sard.*.nupkg")
    with zipfile.ZipFile(path) as package:
        assert package.read(f"runtimes/{runtime}/native/{library.name}") == library.read_bytes()
