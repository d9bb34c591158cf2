"""Options with faulty values, and options that do not suit the model or one another."""

import pytest
from support.front import DIGITS, command, report


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("memory_limit= -5", "a whole number that is not negative"),
        ("memory_limit=1GB", "a whole number that is not negative"),
        (f"memory_limit={2**64}", f"at most {2**64 - 1}"),
        (f"threads={2**63}", f"at most {2**63 - 1}"),
        ("threads=", "a whole number"),
        ("dim.=3", "a dimension's name"),
    ],
)
def test_a_faulty_value_is_refused(option, message):
    assert message in command("info", DIGITS, "--option", option, status=2).stderr


def test_the_largest_limit_is_none():
    assert report("info", DIGITS, f"--option=memory_limit={2**64 - 1}")["supported"]


def test_a_gpu_architecture_is_refused_for_the_cpu(tmp_path):
    refused = command("compile", DIGITS, "--arch=sm_90", "-o", tmp_path / "a.sard", status=1)
    assert "set device to cuda" in refused.stderr


def test_a_size_for_a_dimension_that_the_model_lacks_is_a_warning():
    assert "'bach', which is no dimension" in command("info", DIGITS, "--option=dim.bach=3").stderr
    fixed = command("info", DIGITS, "--option=dim.batch=3")
    assert "[3,1,8,8]" in fixed.stdout and not fixed.stderr
