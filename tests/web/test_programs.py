"""The C tests, in Chromium, which has neither ONNX Runtime's C interface nor folders."""

import pytest
from support.front import REPOSITORY

SOURCES = [path.relative_to(REPOSITORY / "tests") for path in REPOSITORY.glob("tests/**/test_*.c")]
PROGRAMS = sorted(
    "_".join(["test", *path.parent.parts, path.stem.removeprefix("test_")])
    for path in SOURCES
    if path.parts[0] != "ort" and path.stem not in ("test_files", "test_allocation")
)


@pytest.mark.parametrize("program", PROGRAMS)
def test_the_program_passes(page, simd, program):
    result = page.evaluate(
        "async (address) => (await import('/tests/programs.js')).run(address)",
        f"/build/{simd}/tests/{program}",
    )
    assert result["failures"] == 0, result["output"]
    assert "[       OK ]" in result["output"]
