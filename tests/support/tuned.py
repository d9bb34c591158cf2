"""Running a model on the tuned CPU kernels of every instruction set."""

import platform

from support.graphs import REFERENCE, assert_close, run

# Each is a limit, so a machine that lacks one runs the next.
VECTOR_SETS = {
    "x86_64": ["avx512_vnni", "avx512", "avx2"],
    "aarch64": ["neon_i8mm", "neon_dot", "neon"],
}
INSTRUCTION_SETS = [*VECTOR_SETS.get(platform.machine(), []), "portable"]


def tuned_answers(model, feeds):
    """The outputs for each set, which must not depend on the number of threads."""
    for name in INSTRUCTION_SETS:
        outputs = run(model, feeds, instruction_set=name, threads=1)
        assert_close(run(model, feeds, instruction_set=name, threads=3), outputs, rtol=0, atol=0)
        yield outputs


def assert_exact(model, feeds):
    expected = run(model, feeds, **REFERENCE)
    for outputs in tuned_answers(model, feeds):
        assert_close(outputs, expected, rtol=0, atol=0)
