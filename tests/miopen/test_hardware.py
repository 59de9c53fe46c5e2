"""What only a real AMD GPU can show: `pytest -m amd_gpu`."""

import pytest

from layermark.backends import backend_type
from layermark.core.result import Status
from layermark.layers import examples, network_examples
from tests.cuda.test_hardware import real_cupy as real_cupy
from tests.cuda.test_hardware import test_cupy_conforms as test_cupy_conforms
from tests.cuda.test_hardware import (
    test_events_agree_with_the_wall_clock as test_events_agree_with_the_wall_clock,
)
from tests.in_process import assert_conforms, measure
from tests.miopen.refusals import miopen_refusal

pytestmark = pytest.mark.amd_gpu


@pytest.fixture(scope="module")
def real_miopen():
    return backend_type("miopen")()


@pytest.mark.parametrize("layer", [*examples(), *network_examples()], ids=str)
def test_miopen_conforms(real_miopen, layer):
    assert_conforms(real_miopen, layer, miopen_refusal)


@pytest.mark.parametrize("precision", ["f32", "f16", "bf16"])
@pytest.mark.parametrize("mode", ["forward", "backward_data", "backward_weights"])
def test_a_large_convolution_runs_again_with_what_the_search_chose(real_miopen, mode, precision):
    case = ("convolution n=8 c=64 h=56 w=56 num_output=64 kernel_size=3 pad=1", mode, precision)
    first = measure(real_miopen, *case, "any")
    assert first.status is Status.OK, first.reason
    assert "reference_kernel" not in first.flags
    second = measure(real_miopen, *case, "any", earlier=first)
    assert (second.status, second.implementation) == (Status.OK, first.implementation)
