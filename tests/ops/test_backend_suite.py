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

# The same test in onnx 1.21 to 1.23 expects the opposite, as do PyTorch and ONNX Runtime.
EXCEPTIONS |= {
    r"test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": (
        "it counts positions beyond the padding: see docs/edge-cases.md"
    ),
}

# These expect other rounding than their nodes give one by one, so only the default path passes.
DEFAULT_PATH_ONLY = {
    r"test_dft_inverse(_opset19)?_cpu": "it expects the rounding error of a transform in floats",
    r"test_logsoftmax_small_log_prob.*_expanded(_ver18)?_cpu": "log(1 + tiny) is 0 until fused",
    r"test_attention_4d_causal_fp16_expanded": "float16 between the nodes costs two last places",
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

    @classmethod
    def assert_similar_outputs(cls, ref_outputs, outputs, *arguments, **keywords):
        """Compares a sequence item by item. The suite's own goes by rows, and fails on scalars."""
        assert len(outputs) == len(ref_outputs)
        for want, got in zip(ref_outputs, outputs, strict=True):
            assert isinstance(got, list) == isinstance(want, list)
            if isinstance(want, list):
                cls.assert_similar_outputs(want, got, *arguments, **keywords)
            else:
                super().assert_similar_outputs([want], [got], *arguments, **keywords)


def cases(suite, exceptions):
    for name, function in suite.functions.items():
        reasons = [reason for pattern, reason in exceptions.items() if re.match(pattern, name)]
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


@pytest.mark.parametrize("case", list(cases(DEFAULT, EXCEPTIONS)))
def test_default_path_passes(case):
    case(None)


@pytest.mark.parametrize("case", list(cases(UNOPTIMISED, EXCEPTIONS | DEFAULT_PATH_ONLY)))
def test_reference_kernels_pass(case):
    case(None)
