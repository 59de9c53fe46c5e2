import os
import re
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest
from hypothesis import given, settings

from layermark.core.errors import BadInput
from tests.study import CHECKOUT
from tests.workloads.reading import assert_read_or_refused, damaged, expected, reasons, stated

IMAGE, WIDE = "n=2 c=8 h=9 w=11", "n=2 c=16 h=9 w=11"
WINDOW = "kernel_size_h=3 kernel_size_w=2 stride_h=2"
GROUPED = f"convolution {IMAGE} num_output=6 groups=2 {WINDOW} pad_h=1 dilation_w=2"
CUBE = "convolution n=1 c=3 d=4 h=5 w=6 num_output=2 kernel_size=1"
IN_GRAPH = f"convolution {WIDE} num_output=32 {WINDOW} pad_h=1"
ATTENTION = "attention n=2 c=4 h=128 w=64 kv_heads=2"


def passes(layer, modes="forward backward_data", precision="f16", layout="nhwc", count=1):
    return [(*expected(layer, mode, precision, layout), count) for mode in modes.split()]


# What cudnn_calls.py asks of the library, in its order.
CALLS = [
    *passes(GROUPED, "forward", count=3),
    *passes(GROUPED, "backward_data backward_weights"),
    *passes(f"{GROUPED} bias=true fuse=relu", "forward"),
    *passes(CUBE, "forward", "f32", "nchw"),
    *passes(CUBE, "forward", "tf32", "nchw"),
    *passes(f"pooling {IMAGE} {WINDOW} stride_w=2 pad_w=1 pool_mode=avg_include_padding"),
    *passes(f"activation {IMAGE} activation_mode=clipped_relu coef=3", "forward"),
    *passes(f"activation {IMAGE} activation_mode=tanh", "backward_data"),
    *passes(f"activation {IMAGE} activation_mode=silu", "forward"),
    *passes(f"lrn {IMAGE} local_size=3 alpha=0.001 beta=0.5 k=2"),
    *passes(f"softmax {IMAGE} softmax_algo=log softmax_mode=instance"),
    *passes(f"batchnorm {IMAGE} epsilon=0.001", "inference forward backward_data"),
    *passes(f"eltwise {IMAGE} eltwise_mode=prod", "forward"),
    *passes(f"eltwise {IMAGE}", "forward"),
    *passes(f"reduce {IMAGE} reduce_mode=mean axes=hw", "forward"),
    *passes(f"bypass {IMAGE} from_layout=nchw", "forward"),
    *passes(f"dropout {IMAGE} dropout_probability=0"),
    *passes(f"{IN_GRAPH} groups=2 bias=true fuse=relu", "forward", "bf16"),
    *passes(IN_GRAPH, "backward_data backward_weights", "bf16"),
    *passes("matmul n=3 h=8 w=16 num_output=24 transpose_b=true", "forward", "bf16", "nchw"),
    *passes(f"activation {WIDE} activation_mode=gelu", "forward", "bf16"),
    *passes(f"eltwise {WIDE} eltwise_mode=prod", "forward", "bf16"),
    *passes("layernorm n=6 c=64", "inference", "bf16", "nchw"),
    *passes(f"batchnorm {WIDE}", precision="bf16"),
    *passes(f"activation {WIDE} activation_mode=tanh", "backward_data", "bf16"),
    *passes(ATTENTION, "forward", "bf16", "nchw"),
    *passes(f"{ATTENTION} causal=true", precision="bf16", layout="nchw"),
    *passes(
        "convolution n=2 c=4 h=9 w=11 num_output=8 kernel_size_h=3 kernel_size_w=1 pad_h_end=2",
        *("forward", "f16", "nchw", 2),
    ),
    *passes(f"pooling {IMAGE} {WINDOW} stride_w=2 pad_w=1", "forward", layout="nchw"),
]


def test_the_real_librarys_log_gives_back_the_layers_that_made_it(read, test_data):
    for wheel in ("nvidia-cudnn-frontend", "nvidia-cuda-nvrtc"):
        if not any(metadata.distributions(name=wheel)):
            pytest.skip(f"needs the wheel {wheel}")
    variables = {"CUDNN_LOGLEVEL_DBG": "3", "CUDNN_LOGDEST_DBG": "stdout"}
    variables["PYTHONPATH"] = f"{CHECKOUT}/workflow"
    command = [sys.executable, Path(__file__).with_name("cudnn_calls.py")]
    log = subprocess.check_output(
        [*command, test_data / "h100-device.json"], env=os.environ | variables, text=True
    )
    workload = read(log)
    assert [(*stated(item), item.count) for item in workload.items] == CALLS
    assert [each.what for each in workload.skipped if each.does_work] == ["cudnnAddTensor"]


def call(function, version=8902, math="DEFAULT_MATH (0)", y="2,6,3,3"):
    return f"""\
I! CuDNN (v{version}) function cudnn{function}() called:
i!     handle: type=cudnnHandle_t; streamId=(nil) (defaultStream);
i!     xDesc: type=cudnnTensorDescriptor_t:
i!         dataType: type=cudnnDataType_t; val=CUDNN_DATA_FLOAT (0);
i!         dimA: type=int; val=[2,4,5,5];
i!         strideA: type=int; val=[100,25,5,1];
i!     wDesc: type=cudnnFilterDescriptor_t:
i!         dataType: type=cudnnDataType_t; val=CUDNN_DATA_FLOAT (0);
i!         dimA: type=int; val=[6,4,3,3];
i!     convDesc: type=cudnnConvolutionDescriptor_t:
i!         mathType: type=cudnnMathType_t; val=CUDNN_{math};
i!         padA: type=int; val=[0,0];
i!         strideA: type=int; val=[1,1];
i!         dilationA: type=int; val=[1,1];
i!     yDesc: type=cudnnTensorDescriptor_t:
i!         dataType: type=cudnnDataType_t; val=CUDNN_DATA_FLOAT (0);
i!         dimA: type=int; val=[{y}];
i!         strideA: type=int; val=[54,9,3,1];
"""


FORWARD, SMALL = (
    call("ConvolutionForward"),
    "convolution n=2 c=4 h=5 w=5 num_output=6 kernel_size=3",
)
RESULT = """\
I! CuDNN (v8902) function cudnnConvolutionForward() called:
i!     status: type=cudnnStatus_t; val=CUDNN_STATUS_SUCCESS (0);
"""


@pytest.mark.parametrize(
    ("log", "precision", "count"),
    [
        (call("ConvolutionForward", 7605), "f32", 1),
        (call("ConvolutionForward", math="FMA_MATH (3)"), "f32", 1),
        (call("FindConvolutionForwardAlgorithmEx") + (FORWARD + RESULT) * 2, "tf32", 2),
        (call("GetConvolutionForwardAlgorithm_v7") * 3, "tf32", 1),
        (call("GetConvolutionBackwardFilterWorkspaceSize") + FORWARD, "tf32", 1),
        (re.sub(" +", " ", FORWARD), "tf32", 1),
        ("".join(f"[rank0] 12:30 {line}\r\nloss 1\n" for line in FORWARD.splitlines()), "tf32", 1),
    ],
    ids=["before tf32", "no tf32", "search", "query alone", "query", "no indents", "prefixes"],
)
def test_calls_are_counted_however_they_are_pasted(read, log, precision, count):
    workload = read(log)
    assert [(*stated(item), item.count) for item in workload.items] == passes(
        SMALL, "forward", precision, "nchw", count
    )
    assert workload.is_complete


def test_a_call_that_cannot_be_used_is_named_with_its_line(read):
    calls = [call("RNNForward"), call("ConvolutionForward", y="2,6,4,4"), FORWARD, FORWARD[:400]]
    words = {1: "no such layer", 19: "do not give (2, 6, 4, 4)", 55: "cut short"}
    found = reasons(read("".join(calls)))
    assert found.keys() == words.keys()
    assert all(words[line] in reason for line, reason in found.items())


DUMP = """\
RuntimeError: cuDNN error: CUDNN_STATUS_EXECUTION_FAILED
ConvolutionParams
    memory_format = ChannelsLast
    data_type = CUDNN_DATA_FLOAT
    padding = [1, 0, 0]
    stride = [1, 2, 0]
    dilation = [1, 1, 0]
    groups = 2
    allow_tf32 = true
input: TensorDescriptor 0x10
    type = CUDNN_DATA_FLOAT
    dimA = 2, 4, 5, 7,
    strideA = 140, 1, 28, 4,
output: TensorDescriptor 0x20
    type = CUDNN_DATA_FLOAT
    dimA = 2, 6, 5, 3,
    strideA = 90, 1, 18, 6,
weight: FilterDescriptor 0x30
    type = CUDNN_DATA_FLOAT
    tensor_format = CUDNN_TENSOR_NHWC
    dimA = 6, 2, 3, 3,
Pointer addresses:
    input: 0x7f00
"""


@pytest.mark.parametrize(
    ("text", "mode", "precision"),
    [
        (DUMP, "", "tf32"),
        (repr(DUMP), "", "tf32"),
        (DUMP.replace("\n", " "), "", "tf32"),
        (DUMP.replace("= true", "= false") + "Forward algorithm: 1", "forward", "f32"),
        (DUMP.replace("FLOAT", "HALF") + "  grad_weight: 0x7f10", "backward_weights", "f16"),
    ],
    ids=["plain", "repr", "one line", "forward", "backward"],
)
def test_pytorchs_dump(read, text, mode, precision):
    layer = "convolution n=2 c=4 h=5 w=7 num_output=6 groups=2 kernel_size=3 pad_h=1 stride_w=2"
    assert list(map(stated, read(text).items)) == [expected(layer, mode, precision, "nhwc")]


def test_a_dump_that_is_cut_short_says_so(read):
    with pytest.raises(BadInput, match=r"\(line 2\): the call is cut short"):
        read(DUMP.partition("weight:")[0])


@settings(max_examples=100)
@given(damaged(FORWARD) | damaged(DUMP))
def test_a_damaged_log_is_read_or_refused(read, text):
    assert_read_or_refused(read, text)
