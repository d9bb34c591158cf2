"""The inner loops of Arm's products, read in the disassembly, keep their sums in registers."""

import re

import pytest
from emulators import build_of
from support.front import execute

OBJECTS = build_of("linux-arm64") / "src/CMakeFiles"
INSTRUCTION = re.compile(r"^ *([0-9a-f]+):\t(\S+)\t?(.*)$", re.MULTILINE)
BRANCH = re.compile(r"b|b\.\w+|[ct]bn?z")
VECTOR_ON_STACK = re.compile(r"[qdsv{].*\[(sp|x29)")


def instructions(variant, source, function):
    listing = execute(
        "aarch64-linux-gnu-objdump",
        f"--disassemble={function}",
        "--no-show-raw-insn",
        OBJECTS / f"sard_{variant}.dir/cpu/simd/{source}.c.o",
    ).stdout
    return [(int(at, 16), name, operands) for at, name, operands in INSTRUCTION.findall(listing)]


def straight_loops(code):
    """Those that hold no branch but the one at their end."""
    for end, name, operands in code:
        if BRANCH.fullmatch(name):
            start = int(re.search(r"([0-9a-f]+) <", operands)[1], 16)
            body = [(name, operands) for at, name, operands in code if start <= at < end]
            if body and not any(BRANCH.fullmatch(name) for name, _ in body):
                yield body


def register(operands):
    return re.match(r"\w*", operands)[0]


@pytest.mark.parametrize(
    ("variant", "source", "function", "product", "sums"),
    [
        ("neon", "gemm", "tile_6_by_4", "fmla", 24),
        ("neon", "quantized_gemm", "tile_4_4_0", "sadalp", 16),
        ("neon", "quantized_gemm", "tile_4_4_1", "sadalp", 16),
        ("neon_dot", "quantized_gemm", "tile_6_4_0", "sdot", 24),
        ("neon_i8mm", "quantized_gemm", "tile_6_4_0", "sudot", 24),
    ],
)
def test_the_largest_tile_keeps_its_sums_in_registers(variant, source, function, product, sums):
    loops = straight_loops(instructions(variant, source, function))
    loops = [body for body in loops if any(name == product for name, _ in body)]
    assert loops
    for body in loops:
        accumulators = {register(operands)[1:] for name, operands in body if name == product}
        assert len(accumulators) == sums
        for name, operands in body:
            assert not name.startswith("st"), f"{name} {operands}"
            assert not VECTOR_ON_STACK.match(operands), f"{name} {operands}"
            written = re.match(r"[qdsv](\d+)", operands)
            assert name == product or not written or written[1] not in accumulators, operands
