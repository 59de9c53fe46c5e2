"""The real library on every example, and on shapes that reach its other loops."""

import pytest

from layermark.backends import backend_type
from layermark.core.axes import Precision
from layermark.core.result import Status
from layermark.layers import examples, network_examples, parse_layer
from tests.in_process import assert_conforms, measure
from tests.libxsmm.refusals import libxsmm_refusal

HALOS = "input_halo_h=2 input_halo_w=1 output_halo_h=1 output_halo_w=3"
AWKWARD = [
    f"pooling n=2 c=128 h=7 w=5 kernel_size=3 stride=2 pad=1 {HALOS}",
    f"pooling n=1 c=96 h=5 w=8 kernel_size_h=2 kernel_size_w=3 stride=1 pool_mode=avg {HALOS}",
    f"pooling n=3 c=65 h=4 w=7 kernel_size=3 stride=2 pad=1 pool_mode=avg_include_padding {HALOS}",
    "pooling n=1 c=16 h=2 w=3 kernel_size=4 stride=1 pad=3",  # more outputs than inputs
    "convolution n=2 c=80 h=5 w=13 num_output=128 kernel_size=1",
    "convolution n=2 c=4 h=23 w=26 num_output=20 kernel_size=7 stride=2 pad=3",
    "convolution n=1 c=6 h=3 w=57 num_output=5 kernel_size_h=1 kernel_size_w=3 pad_w=1",
    "convolution n=2 c=2 h=1 w=1 num_output=3 kernel_size=3 pad=1",
    "fully_connected n=70 c=20 h=2 w=3 num_output=130 bias=true",
    "network convolution n=2 c=4 h=9 w=8 num_output=80 kernel_size=3 pad=1 | pooling kernel_size=2"
    " | convolution num_output=6 kernel_size=3 pad=1 | fully_connected num_output=4",
]


@pytest.mark.parametrize(
    "layer", [*examples(), *network_examples(), *map(parse_layer, AWKWARD)], ids=str
)
def test_it_conforms(libxsmm, layer):
    has_bf16 = libxsmm.xsmm.has("AVX512_CORE")
    precisions = [each for each in Precision if has_bf16 or each is not Precision.BF16]
    assert_conforms(libxsmm, layer, libxsmm_refusal, precisions)


@pytest.mark.parametrize("mode", ["forward", "backward_data", "backward_weights"])
@pytest.mark.parametrize("form", ["halo", "blocked", "nhwc"])
def test_each_form_of_convolution_is_right_by_itself(libxsmm, form, mode):
    pad = int((form, mode) != ("nhwc", "backward_weights"))
    layer = f"convolution n=2 c=80 h=12 w=5 num_output=96 kernel_size=3 pad={pad}"
    result = measure(
        libxsmm, layer, mode, layout="nhwc" if form == "nhwc" else "any", algorithm=form
    )
    assert (result.status, result.flags) == (Status.OK, ()), result.reason
    assert result.implementation.startswith(f"{form}:")


@pytest.mark.parametrize(
    ("channels", "layout", "copies"),
    [(128, "any", False), (128, "nchw", True), (128, "nhwc", True), (16, "nc1hwc0", False)],
)
def test_a_copy_to_its_own_layout_is_flagged(libxsmm, channels, layout, copies):
    result = measure(libxsmm, f"pooling n=2 c={channels} h=4 w=6 kernel_size=2", layout=layout)
    assert (result.status, "reorders" in result.flags) == (Status.OK, copies)


@pytest.mark.parametrize("key", ["input_halo_h", "output_halo_w"])
def test_another_backend_refuses_a_halo(key):
    result = measure(backend_type("numpy")(), f"pooling n=1 c=2 h=4 w=4 kernel_size=2 {key}=1")
    assert (result.status, "halo" in result.reason) == (Status.UNSUPPORTED, True)
