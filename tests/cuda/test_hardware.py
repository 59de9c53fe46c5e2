"""The same conformance on a real GPU, and what only a real one can show: `pytest -m gpu`."""

import statistics
import time
from contextlib import ExitStack

import pytest

from layermark.backends import backend_type
from layermark.core.axes import Precision
from layermark.core.result import Status
from layermark.layers import examples, network_examples
from tests.cuda.edges import within_limits
from tests.cuda.refusals import cudnn_refusal, cupy_refusal
from tests.in_process import assert_conforms, measure

pytestmark = pytest.mark.gpu

LARGE = "n=32 c=67 h=55 w=57"  # odd, so that parts and rows begin unaligned


@pytest.fixture(scope="module")
def real_cudnn():
    return backend_type("cudnn")()


@pytest.fixture(scope="module")
def real_cupy():
    return backend_type("cupy")()


@pytest.mark.parametrize("layer", [*examples(), *network_examples()], ids=str)
def test_cudnn_conforms(real_cudnn, layer):
    assert_conforms(real_cudnn, layer, cudnn_refusal)


@pytest.mark.parametrize("layer", [*examples(), *network_examples()], ids=str)
def test_cupy_conforms(real_cupy, layer):
    assert_conforms(real_cupy, layer, cupy_refusal)


@within_limits
def test_a_case_within_cudnns_limits_is_measured(real_cudnn, case):
    result = measure(real_cudnn, *case)
    assert result.status is Status.OK, result.reason


@pytest.mark.parametrize("layer", examples(), ids=str)
def test_the_gpu_verifies_a_small_case_as_it_would_a_large_one(real_cupy, monkeypatch, layer):
    monkeypatch.setattr("layermark.verify.checks._LARGE_FLOPS", 0)
    assert_conforms(real_cupy, layer, cupy_refusal, [Precision.F16, Precision.INT8])


@pytest.mark.parametrize("precision", ["f32", "tf32", "f16", "bf16"])
@pytest.mark.parametrize("mode", ["forward", "backward_data", "backward_weights"])
def test_a_large_convolution_runs_again_with_what_the_search_chose(real_cudnn, mode, precision):
    case = ("convolution n=8 c=64 h=56 w=56 num_output=64 kernel_size=3 pad=1", mode, precision)
    first = measure(real_cudnn, *case, "any")
    assert first.status is Status.OK, first.reason
    second = measure(real_cudnn, *case, "any", earlier=first)
    assert (second.status, second.implementation) == (Status.OK, first.implementation)


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
@pytest.mark.parametrize(
    ("layer", "mode", "precision"),
    [
        (f"softmax {LARGE} softmax_mode=width", "backward_data", "f16"),
        (f"eltwise {LARGE} num_inputs=3", "forward", "bf16"),
        (f"reduce {LARGE} reduce_mode=mean", "forward", "f16"),
        (f"concat {LARGE} sizes=67+3+64", "forward", "f16"),
        (f"split {LARGE} axis=w sizes=1+56", "forward", "f32"),
        (f"pad {LARGE} pad=1 pad_value=0.3", "forward", "f16"),
        (f"bypass {LARGE} from_layout=nhwc", "forward", "bf16"),
        ("instancenorm n=70000 c=1 h=5 w=7", "backward_data", "f16"),
        ("fully_connected n=256 c=4096 num_output=1000 bias=true", "inference", "int8"),
        ("fully_connected n=255 c=4096 num_output=1000 requantize=false", "inference", "int8"),
    ],
)
def test_a_large_case_is_measured(real_cudnn, layer, mode, precision, layout):
    result = measure(real_cudnn, layer, mode, precision, layout)
    assert result.status is Status.OK, result.reason


@pytest.mark.parametrize("cold", [True, False])
def test_events_agree_with_the_wall_clock(real_cupy, cold):
    gpu, size, count = real_cupy.device, 1 << 30, 50
    with ExitStack() as cleanup:
        copy = gpu.copier(gpu.allocate(size, cleanup), gpu.allocate(size, cleanup), size)
        copy()
        samples = gpu.sampler(copy, cold=cold).take(count)
        started = time.perf_counter()
        for _ in range(count):
            copy()
        gpu.stream.synchronize()
        wall_us = (time.perf_counter() - started) * 1e6 / count
    assert statistics.median(s.microseconds for s in samples) == pytest.approx(wall_us, rel=0.1)
    assert sum(sample.waited_for_host for sample in samples) < count / 2


def test_the_gpu_works_on_after_an_allocation_has_failed(real_cudnn):
    with pytest.raises(MemoryError), ExitStack() as cleanup:
        real_cudnn.device.allocate(1 << 42, cleanup)
    assert measure(real_cudnn, "softmax n=2 c=10").status is Status.OK


@pytest.mark.parametrize(
    ("backend", "guard", "case", "options"),
    [
        (
            "cudnn",
            ("layermark.backends.cudnn.convolution.check_winograd_13x13", lambda _: None),
            ("convolution n=8 c=64 h=28 w=28 num_output=64 kernel_size=5 pad=2", "forward", "f32"),
            {"algorithm": "winograd_nonfused"},
        ),
        (
            "torch",
            ("layermark.backends.torch.resize._MOST_ROUNDED_TERMS", float("inf")),
            ("resize n=2 c=16 h=8 w=8 resize_mode=bilinear scale_factor=4", "backward_data", "f16"),
            {},
        ),
    ],
)
def test_a_refusal_that_rests_on_a_simulation_is_deserved(
    monkeypatch, backend, guard, case, options
):
    pytest.importorskip("torch" if backend == "torch" else "cupy")
    monkeypatch.setattr(*guard)
    result = measure(backend_type(backend).on("gpu", 0), *case, **options)
    assert result.status is not Status.OK, f"its error is {result.error_ratio} of the limit"
