"""Both GPU backends, end to end, on the host double."""

import json
import os
import subprocess
import sys

import pytest

from layermark.backends import backend_type
from layermark.core.errors import Unavailable
from layermark.core.result import Status
from layermark.devices.base import SearchRules
from layermark.layers import examples, network_examples
from tests.cuda.edges import within_limits
from tests.cuda.host_double import double_environment
from tests.cuda.refusals import cudnn_refusal, cupy_refusal
from tests.in_process import assert_conforms, measure

CONVOLUTION = "convolution n=2 c=3 h=5 w=6 num_output=4"
IN_FOURS = "convolution n=2 c=4 h=5 w=6 num_output=8 kernel_size=3"


@pytest.mark.parametrize("layer", [*examples(), *network_examples()], ids=str)
def test_cudnn_conforms(cudnn, monkeypatch, layer):
    monkeypatch.setattr(
        cudnn.device, "search_rules", SearchRules(0, 1, (1,))
    )  # the double never varies
    assert_conforms(cudnn, layer, cudnn_refusal)


@pytest.mark.parametrize("layer", [*examples(), *network_examples()], ids=str)
def test_cupy_conforms(machine, layer):
    assert_conforms(backend_type("cupy")(), layer, cupy_refusal)


@within_limits
def test_a_case_within_cudnns_limits_is_measured(cudnn, case):
    result = measure(cudnn, *case)
    assert result.status is Status.OK, result.reason


@pytest.mark.parametrize("mode", ["forward", "backward_data", "backward_weights"])
@pytest.mark.parametrize(
    "keys",
    [
        "kernel_size=3 stride=3 pad_end=0 pad_h=1",
        "kernel_size=2 stride=2 pad_w_end=1",
        "kernel_size=3 stride=2 pad=1 pad_end=2 output_pad=1 conv_mode=transpose",
    ],
)
def test_uneven_padding_is_measured_where_the_output_is_of_the_same_size(cudnn, keys, mode):
    assert measure(cudnn, f"{CONVOLUTION} {keys}", mode).status is Status.OK


@pytest.mark.parametrize("mode", ["forward", "backward_data"])
@pytest.mark.parametrize(
    ("keys", "status"),
    [
        ("w=9 kernel_size_w=7 stride_w=3 pad_w=3 pad_mode=ceil", Status.OK),
        ("w=9 kernel_size_w=7 stride_w=3 pad_w_end=3 pad_mode=ceil", Status.UNSUPPORTED),
        ("w=6 kernel_size_w=3 stride_w=2 pad_w=1 pad_w_end=0", Status.OK),
        ("w=7 kernel_size_w=3 stride_w=2 pad_w_end=1", Status.OK),
        ("w=7 kernel_size_w=3 stride_w=2 pad_w=1 pad_w_end=0 pad_mode=ceil", Status.UNSUPPORTED),
    ],
)
def test_an_average_is_measured_if_cudnn_counts_the_same_padding(cudnn, keys, status, mode):
    layer = f"pooling n=1 c=2 h=1 kernel_size_h=1 pool_mode=avg_include_padding {keys}"
    assert measure(cudnn, layer, mode).status is status


@pytest.mark.parametrize(
    ("layer", "precision", "words"),
    [
        (f"{CONVOLUTION} kernel_size=6 pad_h_end=1", "f32", "no room for the kernel"),
        ("pooling n=1 c=1 h=4 w=4 kernel_size=2 pad_end=2", "f32", "wholly in the padding"),
        ("lrn n=1 c=20 local_size=17", "f32", "local_size <= 16"),
        ("reduce n=2 c=3 axes=hw", "f32", "longer than one"),
        ("eltwise n=2 c=3 num_inputs=9", "f16", "would round"),
        (f"{IN_FOURS} scale_mode=per_channel", "int8", "one scale"),
        (f"{IN_FOURS} zero_points=data", "int8", "no zero points"),
        (f"{IN_FOURS} requantize=false", "int8", "no int32 output"),
        (f"{IN_FOURS} dilation_w=2", "int8", "neither dilated"),
        (f"{IN_FOURS} conv_mode=transpose", "int8", "nor transposed"),
        (IN_FOURS, "int8", "nhwc only"),
        ("fully_connected n=2 c=4 num_output=4 requantize=false bias=true", "int8", "no bias"),
        ("fully_connected n=2 c=6 num_output=4 requantize=false", "int8", "multiples of 4"),
    ],
)
def test_a_case_beyond_cudnns_limits_is_unsupported(cudnn, layer, precision, words):
    result = measure(cudnn, layer, precision=precision)
    assert result.status is Status.UNSUPPORTED
    assert words in result.reason


@pytest.mark.parametrize("mode", ["forward", "backward"])
@pytest.mark.parametrize(
    ("channels", "layout", "converts"), [(3, "nhwc", True), (1, "nhwc", False), (3, "nchw", False)]
)
def test_a_network_converts_around_a_matmul_where_layouts_differ(
    cudnn, mode, channels, layout, converts
):
    network = (
        f"network dropout n=2 c={channels} h=4 w=5 | matmul num_output=6"
        f" | convolution num_output={channels} kernel_size=3"
    )
    result = measure(cudnn, network, mode, layout=layout)
    assert (result.status, "reorders" in result.flags) == (Status.OK, converts), result.reason


@pytest.mark.parametrize(("n", "name"), [(1, "cublasGemmEx"), (2, "cublasGemmStridedBatchedEx")])
def test_a_lone_product_is_not_run_as_a_batch(cudnn, n, name):
    assert measure(cudnn, f"matmul n={n} h=3 w=4 num_output=5").implementation == name


def test_tf32_is_refused_where_it_is_switched_off(cudnn, monkeypatch):
    monkeypatch.setenv("NVIDIA_TF32_OVERRIDE", "0")
    result = measure(cudnn, f"{CONVOLUTION} kernel_size=3", precision="tf32")
    assert result.status is Status.UNSUPPORTED
    assert "NVIDIA_TF32_OVERRIDE" in result.reason


def test_a_card_that_cudnn_has_dropped_is_unavailable_with_advice(machine):
    machine.cards[0] |= {"major": 7, "minor": 0}
    with pytest.raises(Unavailable, match=r"nvidia-cudnn-cu12<9\.11"):
        backend_type("cudnn")()


@pytest.mark.parametrize(("sm", "status"), [(75, Status.UNSUPPORTED), (80, Status.OK)])
def test_tf32_is_refused_on_a_card_that_would_run_it_as_f32(machine, sm, status):
    machine.cards[0] |= {"major": sm // 10, "minor": sm % 10}
    cudnn = backend_type("cudnn")()
    assert measure(cudnn, f"{CONVOLUTION} kernel_size=3", precision="tf32").status is status
    assert measure(cudnn, f"{CONVOLUTION} kernel_size=3").status is Status.OK


@pytest.mark.parametrize(
    "layer",
    [
        f"{CONVOLUTION} kernel_size=3",
        "fully_connected n=4 c=40 num_output=6",
        "matmul n=2 h=4 w=40 num_output=6",
    ],
)
@pytest.mark.parametrize("precision", ["f32", "tf32"])
def test_tf32_alone_rounds_its_factors(cudnn, monkeypatch, layer, precision):
    monkeypatch.setattr("layermark.verify.tolerance._TF32_PRODUCT", 0.0)
    expected = Status.WRONG if precision == "tf32" else Status.OK
    assert measure(cudnn, layer, precision=precision).status is expected


def test_a_subprocess_measures_on_the_second_gpu(tmp_path_factory):
    script = """
import json
from layermark.backends import backend_type
from layermark.core.axes import Mode
from layermark.core.case import Case, Options, Run
from layermark.layers import parse_layer
from layermark.measure.round import measure_round

backend = backend_type("cudnn")(1)
case = Case(parse_layer("fully_connected n=2 c=3 num_output=4 bias=true"), Mode.FORWARD)
from layermark.core.contender import Contender
result = measure_round(backend, Run(case, Contender("cudnn"), Options("gpu:1", "cold")))
print(json.dumps([backend.device.describe()["name"], result.status, sorted({*result.rounds[0]})]))
"""
    environment = os.environ | double_environment(tmp_path_factory)
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment)
    assert json.loads(printed) == ["host double (not a GPU)", "ok", [40]]
