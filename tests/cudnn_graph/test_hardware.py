"""What only a real GPU can show: `pytest -m gpu`."""

import pytest

from layermark.backends import backend_type
from layermark.core.result import Status
from tests.cudnn_graph.refusals import LAYERS, cudnn_graph_refusal
from tests.in_process import assert_conforms, measure

pytestmark = pytest.mark.gpu

LARGE = "convolution n=8 c=64 h=56 w=56 num_output=64 kernel_size=3 pad=1"


@pytest.fixture(scope="module")
def real():
    return backend_type("cudnn_graph")()


@pytest.mark.parametrize("layer", LAYERS, ids=str)
def test_it_conforms(real, layer):
    assert_conforms(real, layer, cudnn_graph_refusal)


@pytest.mark.parametrize("precision", ["f32", "tf32", "f16", "bf16"])
@pytest.mark.parametrize(
    ("layer", "mode"),
    [
        (LARGE, "forward"),
        (LARGE, "backward_data"),
        (f"{LARGE} bias=true", "backward_weights"),
        (f"{LARGE} bias=true fuse=relu6", "forward"),
        ("fully_connected n=64 c=1024 num_output=512", "forward"),
    ],
)
def test_a_large_layer_runs_again_with_what_the_search_chose(real, layer, mode, precision):
    first = measure(real, layer, mode, precision, "any")
    assert first.status is Status.OK, first.reason
    second = measure(real, layer, mode, precision, "any", earlier=first)
    assert (second.status, second.implementation) == (Status.OK, first.implementation)
