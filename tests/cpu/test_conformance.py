"""Every example on the CPU's backends, in every mode, precision and layout."""

from functools import partial

import pytest

from layermark.backends import backend_type
from layermark.core.axes import Precision
from layermark.core.result import Status
from layermark.layers import examples, network_examples
from tests.cpu.refusals import numpy_refusal, onednn_refusal
from tests.in_process import assert_conforms, conformance_cases, expected_refusal, measure

EXAMPLES = [*examples(), *network_examples()]
HALVES = {Precision.F16, Precision.BF16}


@pytest.mark.parametrize("layer", EXAMPLES, ids=str)
def test_numpy_conforms(layer):
    assert_conforms(backend_type("numpy")(), layer, numpy_refusal)


@pytest.fixture
def refusal(onednn):
    major, minor, _ = map(int, onednn.libraries["onednn"].version.split("."))
    return partial(onednn_refusal, release=(major, minor))


@pytest.mark.parametrize("layer", EXAMPLES, ids=str)
def test_onednn_conforms(onednn, refusal, layer):
    assert_conforms(onednn, layer, refusal, set(Precision) - HALVES)


@pytest.mark.parametrize("layer", EXAMPLES, ids=str)
def test_onednn_is_right_in_whichever_half_precisions_this_cpu_has(onednn, refusal, layer):
    for case in conformance_cases(layer, HALVES):
        result = measure(onednn, layer, case.mode, case.precision, case.layout)
        excuses = filter(None, (f"no {case.precision} kernel", expected_refusal(refusal, case)))
        is_lacking = result.status is Status.UNSUPPORTED and any(
            words in result.reason for words in excuses
        )
        assert result.status is Status.OK or is_lacking, (case.id, result.reason)
