"""The backend suite of the installed onnx package, on the default path and on reference kernels."""

import re
import unittest
import warnings
from types import SimpleNamespace

import onnx.backend.test
import pytest
from support.graphs import REFERENCE, open_session

import sard.backend

# Each of these must fail, so that the list cannot outlive its reasons.
EXCEPTIONS = {
    r"test_image_decoder_": "Sard decodes no images",
    r"test_bernoulli(_double|_seed)?(_expanded)?_cpu": "it expects the numbers that numpy draws",
    r"test_training_dropout(_default)?(_mask)?_cpu": "it expects the numbers that numpy draws",
}


def prepare_unoptimised(model, device):
    return sard.backend.prepare(open_session(model, **REFERENCE))


class Suite(onnx.backend.test.BackendTest):
    """Every test that the machine has a device for, by name."""

    def __init__(self, backend, with_whole_networks):
        with warnings.catch_warnings(action="ignore"):  # Making the cases overflows on purpose.
            super().__init__(backend, __name__)
        self.functions = {
            name: getattr(case, name)
            for group, case in self.test_cases.items()
            if with_whole_networks or "Real" not in group
            for name in unittest.defaultTestLoader.getTestCaseNames(case)
            if backend.supports_device(name.rpartition("_")[2].upper())
        }


def cases(suite):
    for name, function in suite.functions.items():
        reasons = [reason for pattern, reason in EXCEPTIONS.items() if re.match(pattern, name)]
        yield pytest.param(function, id=name, marks=[pytest.mark.xfail(reason=r) for r in reasons])


DEFAULT = Suite(sard.backend, with_whole_networks=True)
UNOPTIMISED = Suite(
    SimpleNamespace(prepare=prepare_unoptimised, supports_device=lambda device: device == "CPU"),
    with_whole_networks=False,  # They would take minutes.
)


@pytest.fixture(scope="module", autouse=True)
def keep_the_suite_out_of_the_home_folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ONNX_MODELS", str(tmp_path_factory.mktemp("onnx")))
        yield


def test_the_suite_has_been_found():
    assert len(DEFAULT.functions) > len(UNOPTIMISED.functions) > 1500


@pytest.mark.parametrize("case", list(cases(DEFAULT)))
def test_default_path_passes(case):
    case(None)


@pytest.mark.parametrize("case", list(cases(UNOPTIMISED)))
def test_reference_kernels_pass(case):
    case(None)
