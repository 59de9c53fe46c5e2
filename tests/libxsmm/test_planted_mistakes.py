"""Verification sees a descriptor that says something else than the layer."""

import pytest

from layermark.backends.libxsmm import _handle
from layermark.core.result import Status
from tests.in_process import measure
from tests.planting import plant as plant

POOLING = "pooling n=2 c=16 h=7 w=7 kernel_size=3 stride=2 input_halo=1 output_halo=2"
CONVOLUTION = "convolution n=2 c=80 h=5 w=7 num_output=8 kernel_size=3"
DENSE = "fully_connected n=3 c=5 num_output=4 bias=true"


def setting(**fields):
    def edit(arguments):
        for name, value in fields.items():
            setattr(arguments[0], name, value)
        return arguments

    return edit


@pytest.mark.parametrize(
    ("layer", "mode", "family", "fields"),
    [
        (POOLING, "forward", "pooling", {"pooling_type": 2}),
        (POOLING, "backward_data", "pooling", {"pooling_type": 2}),
        (POOLING, "forward", "pooling", {"u": 3, "pad_h": 1}),
        (CONVOLUTION, "forward", "conv_layer", {"options": 0}),
        (CONVOLUTION, "backward_data", "conv_layer", {"options": 0}),
        (DENSE, "forward", "fullyconnected", {"fuse_ops": 0}),
        (DENSE, "backward_weights", "fullyconnected", {"fuse_ops": 0}),
    ],
)
def test_a_mistaken_descriptor_is_wrong(libxsmm, plant, layer, mode, family, fields):
    assert measure(libxsmm, layer, mode, layout="any").status is Status.OK
    plant(f"libxsmm_dnn_create_{family}", setting(**fields))
    assert measure(libxsmm, layer, mode, layout="any").status is Status.WRONG


def test_a_write_into_the_halo_is_wrong(libxsmm, monkeypatch):
    bind = _handle.Handle._bind

    def soiling(handle, name, buffer):
        if name == "y":
            buffer.values[0] = 1
        bind(handle, name, buffer)

    monkeypatch.setattr(_handle.Handle, "_bind", soiling)
    assert measure(libxsmm, POOLING, layout="any").status is Status.WRONG
