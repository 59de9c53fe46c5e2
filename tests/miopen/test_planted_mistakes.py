"""The host double is of use only if it notices: each mistake here must spoil a case that was ok.

Most are what a port from cuDNN would get wrong.
"""

import ctypes

import pytest

from layermark.backends.miopen._api import MIOPEN
from layermark.backends.miopen._bench import ONE, MiopenBench
from layermark.core.result import Status
from tests.in_process import measure
from tests.planting import add, omit, put, swap
from tests.planting import plant as plant

CONVOLUTION = "convolution n=2 c=3 h=7 w=7 num_output=4 kernel_size=3 pad=1 bias=true"
PRODUCT = "fully_connected n=6 c=300 num_output=6"
BATCH = "matmul n=2 c=3 h=4 w=300 num_output=4"
NORM = "batchnorm n=3 c=4 h=2 w=5"
POOLING = "pooling n=1 c=2 h=6 w=6 kernel_size=3 stride=2 pad=1"
LRN = "lrn n=2 c=8 h=3 w=3 alpha=2"
SOFTMAX = "softmax n=2 c=3 h=4 w=5"
DROPOUT = "dropout n=4 c=100"
BACKWARD, WEIGHTS = {"mode": "backward_data"}, {"mode": "backward_weights"}
NHWC, F16 = {"layout": "nhwc"}, {"precision": "f16"}
BIAS, BATCHED = "miopenConvolutionForwardBias", "rocblas_gemm_strided_batched_ex"
DESCRIBE, FORWARD = "miopenSetNdTensorDescriptorWithLayout", "miopenConvolutionForwardImmediate"
TRAIN = "miopenBatchNormalizationForwardTraining"

WRONG_NUMBERS = {
    "a double for alpha": (CONVOLUTION, {}, BIAS, put(1, ctypes.pointer(ctypes.c_double(1)))),
    "a beta of one for the bias": (CONVOLUTION, {}, BIAS, put(4, ONE)),
    "no bias": (CONVOLUTION, {}, BIAS, omit),
    "the layout": (CONVOLUTION, NHWC, DESCRIBE, put(2, "miopenTensorNCHW")),
    "the other half type": (NORM, F16, DESCRIBE, put(1, "miopenBFloat16")),
    "the MI200's other f16": (
        *("convolution n=2 c=8 h=7 w=7 num_output=8 kernel_size=3", BACKWARD | F16),
        *("miopenSetConvolutionAttribute", omit),
    ),
    "swapped matrices": (PRODUCT, {}, "rocblas_gemm_ex", swap(7, 10)),
    "sums in half precision": (PRODUCT, F16, "rocblas_gemm_ex", put(20, "rocblas_datatype_f16_r")),
    "one matrix for the whole batch": (BATCH, {}, BATCHED, put(10, 0)),
    "a short batch": (BATCH, {}, BATCHED, add(24, -1)),
    "no reorder": (
        *("network bypass n=2 c=3 h=4 w=5 | matmul num_output=6", NHWC),
        *("miopenTransformTensor", omit),
    ),
    "the other average": (
        *(f"{POOLING} pool_mode=avg", {}, "miopenSetNdPoolingDescriptor"),
        put(1, "miopenPoolingAverageInclusive"),
    ),
    "pooling keeps no indices": (POOLING, BACKWARD, "miopenPoolingForward", put(8, False)),
    "lrn keeps no divisors": (LRN, BACKWARD, "miopenLRNForward", put(8, False)),
    "lrn's alpha and beta swapped": (LRN, {}, "miopenSetLRNDescriptor", swap(3, 4)),
    "lrn's other window": (LRN, {}, "miopenSetLRNDescriptor", put(1, "miopenLRNWithinChannel")),
    "tanh with a beta of zero": (
        *("activation n=2 c=8 activation_mode=tanh", {}, "miopenSetActivationDescriptor"),
        put(3, 0),
    ),
    "the ceiling as beta": (
        *("activation n=2 c=8 activation_mode=clipped_relu", {}, "miopenSetActivationDescriptor"),
        swap(2, 3),
    ),
    "the exponent as alpha": (
        *("activation n=2 c=8 activation_mode=pow", {}, "miopenSetActivationDescriptor"),
        swap(2, 4),
    ),
    "softmax over all that follows the height": (
        *(f"{SOFTMAX} softmax_mode=height", {}, "miopenSoftmaxForward_V2"),
        put(8, "MIOPEN_SOFTMAX_MODE_INSTANCE"),
    ),
    "a conversion that only copies": (
        *("bypass n=2 c=3 h=4 w=5 from_layout=nhwc", {}, DESCRIBE),
        put(2, "miopenTensorNCHW"),
    ),
    "y and dy swapped": (SOFTMAX, BACKWARD, "miopenSoftmaxBackward_V2", swap(3, 5)),
    "no y for softmax": (SOFTMAX, BACKWARD, "miopenSoftmaxForward_V2", omit),
    "no saved statistics": (NORM, BACKWARD, TRAIN, omit),
    "the factor and epsilon swapped": (NORM, {}, TRAIN, swap(11, 14)),
    "swapped gradients": (NORM, BACKWARD, "miopenBatchNormalizationBackward", swap(14, 15)),
    "no mask": (DROPOUT, BACKWARD, "miopenDropoutForward", omit),
    "a mask that is taken as given": (DROPOUT, {}, "miopenSetDropoutDescriptor", put(6, True)),
}

REFUSED_CALLS = {
    "no stream": (POOLING, {}, "miopenCreateWithStream", put(1, None), "has no stream"),
    "no stream for rocBLAS": (PRODUCT, {}, "rocblas_set_stream", omit, "has no stream"),
    "a short workspace": (CONVOLUTION, {}, FORWARD, add(9, -1), "too small"),
    "an overstated workspace": (CONVOLUTION, {}, FORWARD, add(9, 1), "live device memory"),
    "x before w in the query": (
        *(CONVOLUTION, {}, "miopenConvolutionForwardGetWorkSpaceSize", swap(1, 2)),
        "wrong shape",
    ),
    "w before x in the find step": (
        *(CONVOLUTION, {}, "miopenFindConvolutionForwardAlgorithm", swap(1, 3)),
        "wrong shape",
    ),
    "x before dy": (
        *(CONVOLUTION, WEIGHTS, "miopenConvolutionBackwardWeightsImmediate", swap(1, 3)),
        "channels",
    ),
    "the default index type": (
        *("pooling n=1 c=1 h=15 w=17 kernel_size_h=15 kernel_size_w=17", {}),
        *("miopenSetPoolingIndexType", omit, "too narrow"),
    ),
    "an overrun": (POOLING, {}, "miopenPoolingForward", add(7, 4), "live device memory"),
    "a beta of one": (POOLING, {}, "miopenPoolingForward", put(5, ONE), "only alpha=1"),
    "a short reserve": (DROPOUT, {}, "miopenDropoutForward", add(8, -1), "too small"),
    "a leading dimension": (PRODUCT, {}, "rocblas_gemm_ex", add(9, -1), "leading dimension"),
}


def status_after(miopen, plant_it, layer, axes):
    assert measure(miopen, layer, **axes).status is Status.OK
    plant_it()
    return measure(type(miopen)(), layer, **axes).status


@pytest.mark.parametrize("mistake", WRONG_NUMBERS)
def test_the_numbers_come_out_wrong(miopen, plant, mistake):
    layer, axes, *edit = WRONG_NUMBERS[mistake]
    assert status_after(miopen, lambda: plant(*edit), layer, axes) is Status.WRONG


@pytest.mark.parametrize("mistake", REFUSED_CALLS)
def test_the_call_is_refused(miopen, library, plant, mistake):
    layer, axes, *edit, words = REFUSED_CALLS[mistake]
    with pytest.raises(RuntimeError, match=r"_status_|: miopenStatus"):
        status_after(miopen, lambda: plant(*edit), layer, axes)
    assert words in library.refusals[-1]


@pytest.mark.parametrize(("layer", "axes"), [(SOFTMAX, {}), (CONVOLUTION, WEIGHTS)])
def test_channels_last_cannot_be_told_by_strides(miopen, monkeypatch, layer, axes):
    def by_strides():
        monkeypatch.setattr(MiopenBench, "by_channel", lambda bench, name, axis=1: bench.data(name))

    assert status_after(miopen, by_strides, layer, axes | NHWC) is Status.WRONG


def test_tf32_does_not_pass_for_f32(library, miopen):
    assert (
        status_after(miopen, lambda: setattr(library, "has_tf32", True), CONVOLUTION, {})
        is Status.WRONG
    )


def test_the_double_has_its_own_constants(miopen, monkeypatch):
    def take_cudnns():
        monkeypatch.setitem(MIOPEN.enums["miopenPoolingMode_t"], "miopenPoolingAverage", 2)

    assert status_after(miopen, take_cudnns, f"{POOLING} pool_mode=avg", {}) is Status.WRONG
