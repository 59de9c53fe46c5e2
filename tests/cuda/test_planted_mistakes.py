"""The host double is of use only if it notices: each mistake here must spoil a case that was ok."""

import ctypes

import numpy as np
import pytest

from layermark.backends.cudnn._bench import ONE, CudnnBench
from layermark.core.result import Status
from tests.in_process import measure
from tests.planting import add, copy, omit, put, swap
from tests.planting import plant as plant

CONVOLUTION = "convolution n=2 c=3 h=7 w=7 num_output=4 kernel_size=3 pad=1 bias=true"
FUSED = f"{CONVOLUTION} fuse=relu"
PRODUCT = "fully_connected n=6 c=300 num_output=6"
BATCH = "matmul n=2 c=3 h=4 w=300 num_output=4"
VOLUME = "convolution n=2 c=3 d=4 h=4 w=4 num_output=4 kernel_size=3 pad=1 bias=true"
NORM = "batchnorm n=3 c=4 h=2 w=5"
POOLING = "pooling n=1 c=2 h=6 w=6 kernel_size=3 stride=2 pad=1"
DROPOUT = "dropout n=4 c=100"
CONCAT = "concat n=2 c=3 h=4 w=5"
PAD = "pad n=2 c=3 h=4 w=5 pad=1 pad_value=0.3"
ELTWISE = "eltwise n=2 c=9 num_inputs=3"
REDUCE = "reduce n=2 c=3 h=4 w=5 axes=hw"
INSTANCES = "instancenorm n=2 c=3 h=4 w=5"
QUANTISED = "convolution n=2 c=4 h=5 w=5 num_output=8 kernel_size=3 bias=true"
ACCUMULATORS = "fully_connected n=3 c=8 num_output=4 requantize=false"
FUSE = "cudnnConvolutionBiasActivationForward"
BATCHED = "cublasGemmStridedBatchedEx"
BACKWARD = {"mode": "backward_data"}
NHWC = {"layout": "nhwc"}
INT8 = NHWC | {"precision": "int8"}


WRONG_NUMBERS = {
    "a double for alpha": (
        *(CONVOLUTION, {}, "cudnnConvolutionForward"),
        put(1, ctypes.pointer(ctypes.c_double(1))),
    ),
    "a beta of one": (CONVOLUTION, {}, "cudnnConvolutionForward", put(10, ONE)),
    "a flipped filter": (
        *(CONVOLUTION, {}, "cudnnSetConvolutionNdDescriptor"),
        put(5, "CUDNN_CONVOLUTION"),
    ),
    "the filter's layout": (
        *(CONVOLUTION, NHWC, "cudnnSetFilterNdDescriptor"),
        put(2, "CUDNN_TENSOR_NCHW"),
    ),
    "the data's layout": (
        POOLING,
        NHWC,
        "cudnnSetTensorNdDescriptorEx",
        put(1, "CUDNN_TENSOR_NCHW"),
    ),
    "the other half type": (
        *(POOLING + " pool_mode=avg", {"precision": "bf16"}, "cudnnSetTensorNdDescriptorEx"),
        put(2, "CUDNN_DATA_HALF"),
    ),
    "no FMA_MATH": (CONVOLUTION, {}, "cudnnSetConvolutionMathType", omit),
    "tensor cores for f32": (
        *(CONVOLUTION, {}, "cudnnSetConvolutionMathType"),
        put(1, "CUDNN_TENSOR_OP_MATH"),
    ),
    "y as the addend": (FUSED, {}, FUSE, copy(17, 12)),
    "no bias": (CONVOLUTION, {}, "cudnnAddTensor", omit),
    "tf32 for f32": (PRODUCT, {}, "cublasGemmEx", put(17, "CUBLAS_COMPUTE_32F_FAST_TF32")),
    "swapped matrices": (PRODUCT, {}, "cublasGemmEx", swap(7, 10)),
    "sums in half precision": (PRODUCT, {"precision": "f16"}, "cublasSetMathMode", omit),
    "tf32 for f32 in a batch": (BATCH, {}, BATCHED, put(21, "CUBLAS_COMPUTE_32F_FAST_TF32")),
    "one matrix for the whole batch": (BATCH, {}, BATCHED, put(10, 0)),
    "a short batch": (BATCH, {}, BATCHED, add(20, -1)),
    "the layout of a 3-D filter": (
        *(VOLUME, NHWC, "cudnnSetFilterNdDescriptor"),
        put(2, "CUDNN_TENSOR_NCHW"),
    ),
    "no reorder": (
        *("network bypass n=2 c=3 h=4 w=5 | matmul num_output=6", NHWC),
        *("cudnnTransformTensor", omit),
    ),
    "the other average": (
        *(POOLING + " pool_mode=avg", {}, "cudnnSetPoolingNdDescriptor"),
        put(1, "CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING"),
    ),
    "y and dy swapped": (POOLING, BACKWARD, "cudnnPoolingBackward", swap(4, 6)),
    "no y for pooling": (POOLING, BACKWARD, "cudnnPoolingForward", omit),
    "no y for lrn": ("lrn n=2 c=8", BACKWARD, "cudnnLRNCrossChannelForward", omit),
    "no y for activation": ("activation n=2 c=8", BACKWARD, "cudnnActivationForward", omit),
    "no y for softmax": ("softmax n=2 c=8", BACKWARD, "cudnnSoftmaxForward", omit),
    "no saved statistics": (NORM, BACKWARD, "cudnnBatchNormalizationForwardTrainingEx", omit),
    "swapped gradients": (NORM, BACKWARD, "cudnnBatchNormalizationBackwardEx", swap(20, 21)),
    "lrn's alpha and beta swapped": (
        "lrn n=2 c=8 alpha=2",
        {},
        "cudnnSetLRNDescriptor",
        swap(2, 3),
    ),
    "no mask": (DROPOUT, BACKWARD, "cudnnDropoutForward", omit),
    "elu without its coefficient": (
        *("activation n=2 c=8 activation_mode=elu", {}, "cudnnSetActivationDescriptor"),
        put(3, 0),
    ),
    "swish with another beta": (
        *("activation n=2 c=8 activation_mode=silu", BACKWARD),
        *("cudnnSetActivationDescriptorSwishBeta", put(1, 2)),
    ),
    "softmax over all that follows the height": (
        *("softmax n=2 c=3 h=4 w=5 softmax_mode=height", {}, "cudnnSoftmaxForward"),
        put(2, "CUDNN_SOFTMAX_MODE_INSTANCE"),
    ),
    "a conversion that only copies": (
        *("bypass n=2 c=3 h=4 w=5 from_layout=nhwc", {}, "cudnnSetTensorNdDescriptorEx"),
        put(1, "CUDNN_TENSOR_NCHW"),
    ),
    "a region with the part's strides": (
        *(CONCAT, {}, "cudnnSetTensorNdDescriptor"),
        put(4, (60, 20, 5, 1)),
    ),
    "no border": (PAD, {}, "cudnnSetTensor", omit),
    "a half for a border of halves": (
        *(PAD, {"precision": "f16"}, "cudnnSetTensor"),
        put(3, ctypes.create_string_buffer(np.float16(0.3).tobytes(), 4)),
    ),
    "eltwise adds to its output": (ELTWISE, {}, "cudnnOpTensor", put(8, ONE)),
    "a mean for a sum": (
        *(REDUCE, {}, "cudnnSetReduceTensorDescriptor"),
        put(1, "CUDNN_REDUCE_TENSOR_AVG"),
    ),
    "the instances' gradients are not summed": (INSTANCES, BACKWARD, "cudnnReduceTensor", omit),
    "no scale in int8": (QUANTISED, INT8, FUSE, put(1, ONE)),
    "a ReLU that was not asked for": (
        *(QUANTISED, INT8, "cudnnSetActivationDescriptor"),
        put(1, "CUDNN_ACTIVATION_RELU"),
    ),
    "a float for the alpha of integers": (ACCUMULATORS, INT8, "cublasGemmEx", put(6, ONE)),
}

REFUSED_CALLS = {
    "no stream": (CONVOLUTION, {}, "cudnnSetStream", omit, "has no stream"),
    "no stream for cuBLAS": (PRODUCT, {}, "cublasSetStream_v2", omit, "INVALID_VALUE"),
    "a short workspace": (CONVOLUTION, {}, "cudnnConvolutionForward", add(9, -1), "too small"),
    "an overstated workspace": (CONVOLUTION, {}, "cudnnConvolutionForward", add(9, 1), "live"),
    "an overrun": (POOLING, {}, "cudnnPoolingForward", add(7, 4), "live memory"),
    "x and y swapped": (CONVOLUTION, {}, "cudnnConvolutionForward", swap(2, 11), "refuses"),
    "a short reserve": (DROPOUT, {}, "cudnnDropoutForward", add(7, -1), "too small"),
    "a region past the end": (CONCAT, {}, "cudnnTransformTensor", add(6, 4), "live memory"),
    "y as the second operand": (ELTWISE, {}, "cudnnOpTensor", swap(4, 7), "B is C"),
    "a short workspace to reduce in": (REDUCE, {}, "cudnnReduceTensor", add(5, -1), "too small"),
    "a leading dimension": (PRODUCT, {}, "cublasGemmEx", add(9, 1), "INVALID_VALUE"),
    "a stride past the batch": (BATCH, {}, BATCHED, add(14, 1), "INVALID_VALUE"),
    "a 2-D window on a volume": (
        *("pooling n=1 c=2 d=4 h=4 w=4 kernel_size=2", {}, "cudnnSetPoolingNdDescriptor"),
        *(put(3, 2), "ranks differ"),
    ),
    "no forward reserve": (
        *(NORM, BACKWARD | NHWC, "cudnnBatchNormalizationForwardTrainingEx", omit),
        "not that of a forward pass",
    ),
}


@pytest.mark.parametrize("mistake", WRONG_NUMBERS)
def test_the_numbers_come_out_wrong(cudnn, plant, mistake):
    layer, axes, function, edit = WRONG_NUMBERS[mistake]
    assert measure(cudnn, layer, **axes).status is Status.OK
    plant(function, edit)
    assert measure(type(cudnn)(), layer, **axes).status is Status.WRONG


@pytest.mark.parametrize("mistake", REFUSED_CALLS)
def test_the_call_is_refused(cudnn, plant, mistake):
    layer, axes, function, edit, words = REFUSED_CALLS[mistake]
    assert measure(cudnn, layer, **axes).status is Status.OK
    plant(function, edit)
    with pytest.raises(RuntimeError, match=words):
        measure(type(cudnn)(), layer, **axes)


def test_memory_that_was_freed_is_refused(cudnn, monkeypatch):
    def freed(bench, size):
        address = bench.gpu.runtime.malloc(size)
        bench.gpu.runtime.free(address)
        return address, size

    monkeypatch.setattr(CudnnBench, "scratch", freed)
    with pytest.raises(RuntimeError, match="live memory"):
        measure(cudnn, DROPOUT)


def test_a_handle_of_another_gpu_is_refused(cudnn, machine):
    assert measure(cudnn, POOLING).status is Status.OK
    machine.switch("device").value = 1
    with pytest.raises(RuntimeError, match="handle is of another device"):
        cudnn._native.cudnn("cudnnSetStream", cudnn._native.cudnn_handle, None)
