"""What the built libraries export and weigh, and that they can be unloaded."""

import re

import pytest
from support.front import BUILD, DIGITS, REPOSITORY, execute

HEADER = REPOSITORY / "include/sard.h"


@pytest.mark.parametrize(("library", "table"), [("libsard.so", "--dynamic"), ("libsard.a", "-g")])
def test_only_the_public_functions_are_exported(library, table):
    declared = set(re.findall(r"^SARD_API [^(]*\b(sard_\w+)\(", HEADER.read_text(), re.MULTILINE))
    symbols = execute("nm", table, "--defined-only", BUILD / library).stdout
    assert set(re.findall(r"^\w+ \w (\S+)", symbols, re.MULTILINE)) == declared


def test_the_stripped_library_is_under_3_mb_and_needs_only_libc(tmp_path):
    execute("strip", "-o", stripped := tmp_path / "libsard.so", BUILD / "libsard.so")
    assert stripped.stat().st_size < 3_000_000
    needed = re.findall(r"NEEDED.*\[(\w+)", execute("readelf", "--dynamic", stripped).stdout)
    assert set(needed) <= {"libc", "libm", "libdl", "libpthread", "ld"}


def test_the_header_is_strict_c99():
    execute("cc", "-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-fsyntax-only", HEADER)


def test_the_library_can_be_unloaded_under_a_live_thread_and_loaded_again(tmp_path):
    source = REPOSITORY / "tests/runtime/reload.c"
    execute("cc", source, f"-I{HEADER.parent}", "-pthread", "-ldl", "-o", tmp_path / "reload")
    execute(tmp_path / "reload", BUILD / "libsard.so", DIGITS)
