"""Cases of `cudnn` that the layers' examples miss, for the host double and for hardware alike."""

import pytest

_CONVOLUTION = "convolution n=2 c=8 h=5 w=6 num_output=12 kernel_size=3"
_NETWORK = "network bypass n=2 c=3 h=4 w=5 | instancenorm | concat | pad pad=1 | split axis=w"

within_limits = pytest.mark.parametrize(
    "case",
    [
        (f"{_CONVOLUTION} pad=1", "inference", "int8", "nhwc"),
        (f"{_CONVOLUTION} stride=2 bias=true", "inference", "int8", "any"),
        (f"{_CONVOLUTION} conv_mode=convolution fuse=relu", "forward", "int8", "nhwc"),
        (f"{_CONVOLUTION} bias=true fuse=relu", "inference", "int8", "nhwc"),
        (f"{_CONVOLUTION} groups=4 bias=true", "inference", "int8", "nhwc"),
        ("fully_connected n=3 c=2 d=2 h=3 w=5 num_output=8 bias=true", "inference", "int8", "nchw"),
        ("fully_connected n=3 c=2 h=2 w=5 num_output=8", "inference", "int8", "nhwc"),
        ("fully_connected n=3 c=2 h=2 w=5 num_output=8 requantize=false", "forward", "int8", "any"),
        ("instancenorm n=1 c=3 h=4 w=5", "backward_data", "bf16", "nchw"),
        ("instancenorm n=3 c=1 h=4 w=5", "backward_data", "f16", "nhwc"),
        ("instancenorm n=3 c=2 h=4 w=5", "forward", "f16", "any"),
        ("eltwise n=2 c=300 num_inputs=8 eltwise_mode=prod", "forward", "bf16", "nhwc"),
        ("eltwise n=2 c=300 num_inputs=9 eltwise_mode=max", "forward", "f16", "nhwc"),
        ("eltwise n=2 c=300 num_inputs=64", "forward", "f32", "nchw"),
        ("pad n=1 c=2 h=3 w=4 pad=1 pad_value=-0.3", "forward", "bf16", "nhwc"),
        (_NETWORK, "backward", "f16", "any"),
    ],
    ids=" ".join,
)
