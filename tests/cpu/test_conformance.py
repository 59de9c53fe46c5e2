"""Every example on the CPU's backends, in every mode, precision and layout."""

from itertools import product

import pytest

from layermark.backends import backend_type
from layermark.core.axes import Layout, Precision
from layermark.core.result import Status
from layermark.layers import examples, network_examples
from tests.cpu.refusals import numpy_refusal, onednn_refusal
from tests.in_process import assert_conforms, measure

EXAMPLES = [*examples(), *network_examples()]


@pytest.mark.parametrize("layer", EXAMPLES, ids=str)
def test_numpy_conforms(layer):
    assert_conforms(backend_type("numpy")(), layer, numpy_refusal)


@pytest.mark.parametrize("layer", EXAMPLES, ids=str)
def test_onednn_conforms(onednn, layer):
    assert_conforms(onednn, layer, onednn_refusal, [Precision.F32, Precision.TF32])


@pytest.mark.parametrize("layer", EXAMPLES, ids=str)
def test_onednn_is_right_in_whichever_half_precisions_this_cpu_has(onednn, layer):
    for axes in product(layer.modes, ["f16", "bf16"], Layout):
        result = measure(onednn, layer, *axes)
        assert result.status in (Status.OK, Status.UNSUPPORTED), (axes, result.reason)
