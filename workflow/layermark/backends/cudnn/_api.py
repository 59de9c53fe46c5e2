"""The functions, constants and structures of cuDNN 9 and cuBLAS that we use."""

import ctypes

from layermark.devices.native import Api

# What a convolution's `implementation` calls each algorithm, in the order of their enums.
ALGORITHMS = {
    "FWD": (
        "implicit_gemm",
        "implicit_precomp_gemm",
        "gemm",
        "direct",
        "fft",
        "fft_tiling",
        "winograd",
        "winograd_nonfused",
    ),
    "BWD_DATA": ("algo_0", "algo_1", "fft", "fft_tiling", "winograd", "winograd_nonfused"),
    "BWD_FILTER": (
        "algo_0",
        "algo_1",
        "fft",
        "algo_3",
        "winograd",
        "winograd_nonfused",
        "fft_tiling",
    ),
}


def algorithm_constant(direction: str, name: str) -> str:
    return f"CUDNN_CONVOLUTION_{direction}_ALGO_{name.removeprefix('algo_').upper()}"


def _algorithms(direction: str) -> dict[str, int]:
    return {algorithm_constant(direction, name): i for i, name in enumerate(ALGORITHMS[direction])}


class AlgorithmTrial(ctypes.Structure):
    _fields_ = (
        ("algo", ctypes.c_int),
        ("status", ctypes.c_int),
        ("time", ctypes.c_float),
        ("memory", ctypes.c_size_t),
        ("determinism", ctypes.c_int),
        ("mathType", ctypes.c_int),
        ("reserved", ctypes.c_int * 3),
    )


_TENSOR = "cudnnTensorDescriptor_t"
_FILTER = "cudnnFilterDescriptor_t"
_CONVOLUTION = "cudnnConvolutionDescriptor_t"
_REDUCTION = "cudnnReduceTensorDescriptor_t"
_DATA = f"{_TENSOR}, void *"
_WEIGHTS = f"{_FILTER}, void *"
_SCALE = "void *"  # alpha or beta
_SCRATCH = "void *, size_t"
_FORWARD = f"{_SCALE}, {_DATA}, {_SCALE}, {_DATA}"
_BACKWARD = f"{_SCALE}, {_DATA}, {_DATA}, {_DATA}, {_SCALE}, {_DATA}"
_NORM = "cudnnHandle_t, cudnnBatchNormMode_t, cudnnBatchNormOps_t"

_LIFETIMES = "".join(
    f"""cudnnStatus_t cudnnCreate{kind}Descriptor(cudnn{kind}Descriptor_t *);
        cudnnStatus_t cudnnDestroy{kind}Descriptor(cudnn{kind}Descriptor_t);"""
    for kind in (
        *("Tensor", "Filter", "Convolution", "Pooling", "LRN", "Activation", "Dropout"),
        *("OpTensor", "ReduceTensor"),
    )
)

CUDNN = Api(
    declarations=f"""
    cudnnStatus_t cudnnCreate(cudnnHandle_t *);
    cudnnStatus_t cudnnSetStream(cudnnHandle_t, cudaStream_t);
    size_t cudnnGetVersion();
    size_t cudnnGetCudartVersion();
    char * cudnnGetErrorString(cudnnStatus_t);
    void cudnnGetLastErrorString(char *, size_t);
    {_LIFETIMES}

    cudnnStatus_t cudnnSetTensorNdDescriptorEx(
        {_TENSOR}, cudnnTensorFormat_t, cudnnDataType_t, int, int *);
    cudnnStatus_t cudnnSetTensorNdDescriptor({_TENSOR}, cudnnDataType_t, int, int *, int *);
    cudnnStatus_t cudnnSetFilterNdDescriptor(
        {_FILTER}, cudnnDataType_t, cudnnTensorFormat_t, int, int *);
    cudnnStatus_t cudnnTransformTensor(cudnnHandle_t, {_FORWARD});
    cudnnStatus_t cudnnAddTensor(cudnnHandle_t, {_FORWARD});
    cudnnStatus_t cudnnSetTensor(cudnnHandle_t, {_DATA}, void *);

    cudnnStatus_t cudnnSetOpTensorDescriptor(
        cudnnOpTensorDescriptor_t, cudnnOpTensorOp_t, cudnnDataType_t, cudnnNanPropagation_t);
    cudnnStatus_t cudnnOpTensor(
        cudnnHandle_t, cudnnOpTensorDescriptor_t, {_SCALE}, {_DATA}, {_FORWARD});

    cudnnStatus_t cudnnSetReduceTensorDescriptor({_REDUCTION}, cudnnReduceTensorOp_t,
        cudnnDataType_t, cudnnNanPropagation_t, cudnnReduceTensorIndices_t, cudnnIndicesType_t);
    cudnnStatus_t cudnnGetReductionWorkspaceSize(
        cudnnHandle_t, {_REDUCTION}, {_TENSOR}, {_TENSOR}, size_t *);
    cudnnStatus_t cudnnReduceTensor(
        cudnnHandle_t, {_REDUCTION}, {_SCRATCH}, {_SCRATCH}, {_FORWARD});

    cudnnStatus_t cudnnSetConvolutionNdDescriptor(
        {_CONVOLUTION}, int, int *, int *, int *, cudnnConvolutionMode_t, cudnnDataType_t);
    cudnnStatus_t cudnnSetConvolutionGroupCount({_CONVOLUTION}, int);
    cudnnStatus_t cudnnSetConvolutionMathType({_CONVOLUTION}, cudnnMathType_t);
    cudnnStatus_t cudnnGetConvolutionNdForwardOutputDim(
        {_CONVOLUTION}, {_TENSOR}, {_FILTER}, int, int *);
    cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(cudnnHandle_t,
        {_TENSOR}, {_FILTER}, {_CONVOLUTION}, {_TENSOR}, cudnnConvolutionFwdAlgo_t, size_t *);
    cudnnStatus_t cudnnGetConvolutionBackwardDataWorkspaceSize(cudnnHandle_t,
        {_FILTER}, {_TENSOR}, {_CONVOLUTION}, {_TENSOR}, cudnnConvolutionBwdDataAlgo_t, size_t *);
    cudnnStatus_t cudnnGetConvolutionBackwardFilterWorkspaceSize(cudnnHandle_t,
        {_TENSOR}, {_TENSOR}, {_CONVOLUTION}, {_FILTER}, cudnnConvolutionBwdFilterAlgo_t, size_t *);
    cudnnStatus_t cudnnGetConvolutionForwardAlgorithm_v7(cudnnHandle_t, {_TENSOR}, {_FILTER},
        {_CONVOLUTION}, {_TENSOR}, int, int *, cudnnConvolutionFwdAlgoPerf_t *);
    cudnnStatus_t cudnnGetConvolutionBackwardDataAlgorithm_v7(cudnnHandle_t, {_FILTER}, {_TENSOR},
        {_CONVOLUTION}, {_TENSOR}, int, int *, cudnnConvolutionBwdDataAlgoPerf_t *);
    cudnnStatus_t cudnnGetConvolutionBackwardFilterAlgorithm_v7(cudnnHandle_t, {_TENSOR}, {_TENSOR},
        {_CONVOLUTION}, {_FILTER}, int, int *, cudnnConvolutionBwdFilterAlgoPerf_t *);
    cudnnStatus_t cudnnConvolutionBiasActivationForward(cudnnHandle_t, {_SCALE}, {_DATA},
        {_WEIGHTS}, {_CONVOLUTION}, cudnnConvolutionFwdAlgo_t, {_SCRATCH}, {_SCALE}, {_DATA},
        {_DATA}, cudnnActivationDescriptor_t, {_DATA});
    cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t, {_SCALE}, {_DATA}, {_WEIGHTS},
        {_CONVOLUTION}, cudnnConvolutionFwdAlgo_t, {_SCRATCH}, {_SCALE}, {_DATA});
    cudnnStatus_t cudnnConvolutionBackwardData(cudnnHandle_t, {_SCALE}, {_WEIGHTS}, {_DATA},
        {_CONVOLUTION}, cudnnConvolutionBwdDataAlgo_t, {_SCRATCH}, {_SCALE}, {_DATA});
    cudnnStatus_t cudnnConvolutionBackwardFilter(cudnnHandle_t, {_SCALE}, {_DATA}, {_DATA},
        {_CONVOLUTION}, cudnnConvolutionBwdFilterAlgo_t, {_SCRATCH}, {_SCALE}, {_WEIGHTS});
    cudnnStatus_t cudnnConvolutionBackwardBias(cudnnHandle_t, {_FORWARD});

    cudnnStatus_t cudnnSetPoolingNdDescriptor(cudnnPoolingDescriptor_t,
        cudnnPoolingMode_t, cudnnNanPropagation_t, int, int *, int *, int *);
    cudnnStatus_t cudnnPoolingForward(cudnnHandle_t, cudnnPoolingDescriptor_t, {_FORWARD});
    cudnnStatus_t cudnnPoolingBackward(cudnnHandle_t, cudnnPoolingDescriptor_t, {_BACKWARD});

    cudnnStatus_t cudnnSetLRNDescriptor(cudnnLRNDescriptor_t, unsigned, double, double, double);
    cudnnStatus_t cudnnLRNCrossChannelForward(
        cudnnHandle_t, cudnnLRNDescriptor_t, cudnnLRNMode_t, {_FORWARD});
    cudnnStatus_t cudnnLRNCrossChannelBackward(
        cudnnHandle_t, cudnnLRNDescriptor_t, cudnnLRNMode_t, {_BACKWARD});

    cudnnStatus_t cudnnSetActivationDescriptor(
        cudnnActivationDescriptor_t, cudnnActivationMode_t, cudnnNanPropagation_t, double);
    cudnnStatus_t cudnnSetActivationDescriptorSwishBeta(cudnnActivationDescriptor_t, double);
    cudnnStatus_t cudnnActivationForward(cudnnHandle_t, cudnnActivationDescriptor_t, {_FORWARD});
    cudnnStatus_t cudnnActivationBackward(cudnnHandle_t, cudnnActivationDescriptor_t, {_BACKWARD});

    cudnnStatus_t cudnnSoftmaxForward(
        cudnnHandle_t, cudnnSoftmaxAlgorithm_t, cudnnSoftmaxMode_t, {_FORWARD});
    cudnnStatus_t cudnnSoftmaxBackward(cudnnHandle_t, cudnnSoftmaxAlgorithm_t, cudnnSoftmaxMode_t,
        {_SCALE}, {_DATA}, {_DATA}, {_SCALE}, {_DATA});

    cudnnStatus_t cudnnDeriveBNTensorDescriptor({_TENSOR}, {_TENSOR}, cudnnBatchNormMode_t);
    cudnnStatus_t cudnnBatchNormalizationForwardInference(
        cudnnHandle_t, cudnnBatchNormMode_t, {_SCALE}, {_SCALE}, {_DATA}, {_DATA},
        {_TENSOR}, void *, void *, void *, void *, double);
    cudnnStatus_t cudnnGetBatchNormalizationForwardTrainingExWorkspaceSize({_NORM},
        {_TENSOR}, {_TENSOR}, {_TENSOR}, {_TENSOR}, cudnnActivationDescriptor_t, size_t *);
    cudnnStatus_t cudnnGetBatchNormalizationBackwardExWorkspaceSize({_NORM},
        {_TENSOR}, {_TENSOR}, {_TENSOR}, {_TENSOR}, {_TENSOR}, {_TENSOR},
        cudnnActivationDescriptor_t, size_t *);
    cudnnStatus_t cudnnGetBatchNormalizationTrainingExReserveSpaceSize(
        {_NORM}, cudnnActivationDescriptor_t, {_TENSOR}, size_t *);
    cudnnStatus_t cudnnBatchNormalizationForwardTrainingEx(
        {_NORM}, {_SCALE}, {_SCALE}, {_DATA}, {_DATA}, {_DATA},
        {_TENSOR}, void *, void *, double, void *, void *, double, void *, void *,
        cudnnActivationDescriptor_t, {_SCRATCH}, {_SCRATCH});
    cudnnStatus_t cudnnBatchNormalizationBackwardEx(
        {_NORM}, {_SCALE}, {_SCALE}, {_SCALE}, {_SCALE},
        {_DATA}, {_DATA}, {_DATA}, {_DATA}, {_DATA},
        {_TENSOR}, void *, void *, void *, void *, double, void *, void *,
        cudnnActivationDescriptor_t, {_SCRATCH}, {_SCRATCH});

    cudnnStatus_t cudnnDropoutGetStatesSize(cudnnHandle_t, size_t *);
    cudnnStatus_t cudnnDropoutGetReserveSpaceSize({_TENSOR}, size_t *);
    cudnnStatus_t cudnnSetDropoutDescriptor(
        cudnnDropoutDescriptor_t, cudnnHandle_t, float, {_SCRATCH}, unsigned long long);
    cudnnStatus_t cudnnDropoutForward(
        cudnnHandle_t, cudnnDropoutDescriptor_t, {_DATA}, {_DATA}, {_SCRATCH});
    cudnnStatus_t cudnnDropoutBackward(
        cudnnHandle_t, cudnnDropoutDescriptor_t, {_DATA}, {_DATA}, {_SCRATCH});
    """,
    status="cudnnStatus_t",
    enums={
        "cudnnStatus_t": {"CUDNN_STATUS_NOT_SUPPORTED": 3000, "CUDNN_STATUS_INTERNAL_ERROR": 4000},
        "cudnnDataType_t": {
            "CUDNN_DATA_FLOAT": 0,
            "CUDNN_DATA_HALF": 2,
            "CUDNN_DATA_INT8": 3,
            "CUDNN_DATA_INT32": 4,
            "CUDNN_DATA_BFLOAT16": 9,
        },
        "cudnnTensorFormat_t": {"CUDNN_TENSOR_NCHW": 0, "CUDNN_TENSOR_NHWC": 1},
        "cudnnMathType_t": {
            "CUDNN_DEFAULT_MATH": 0,
            "CUDNN_TENSOR_OP_MATH": 1,
            "CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION": 2,
            "CUDNN_FMA_MATH": 3,
        },
        "cudnnDeterminism_t": {"CUDNN_NON_DETERMINISTIC": 0},
        "cudnnNanPropagation_t": {"CUDNN_PROPAGATE_NAN": 1},
        "cudnnOpTensorOp_t": {
            "CUDNN_OP_TENSOR_ADD": 0,
            "CUDNN_OP_TENSOR_MUL": 1,
            "CUDNN_OP_TENSOR_MAX": 3,
        },
        "cudnnReduceTensorOp_t": {
            "CUDNN_REDUCE_TENSOR_ADD": 0,
            "CUDNN_REDUCE_TENSOR_MUL": 1,
            "CUDNN_REDUCE_TENSOR_MIN": 2,
            "CUDNN_REDUCE_TENSOR_MAX": 3,
            "CUDNN_REDUCE_TENSOR_AVG": 5,
            "CUDNN_REDUCE_TENSOR_NORM1": 6,
        },
        "cudnnReduceTensorIndices_t": {"CUDNN_REDUCE_TENSOR_NO_INDICES": 0},
        "cudnnIndicesType_t": {"CUDNN_32BIT_INDICES": 0},
        "cudnnConvolutionMode_t": {"CUDNN_CONVOLUTION": 0, "CUDNN_CROSS_CORRELATION": 1},
        "cudnnConvolutionFwdAlgo_t": _algorithms("FWD"),
        "cudnnConvolutionBwdDataAlgo_t": _algorithms("BWD_DATA"),
        "cudnnConvolutionBwdFilterAlgo_t": _algorithms("BWD_FILTER"),
        "cudnnPoolingMode_t": {
            "CUDNN_POOLING_MAX": 0,
            "CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING": 1,
            "CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING": 2,
        },
        "cudnnLRNMode_t": {"CUDNN_LRN_CROSS_CHANNEL_DIM1": 0},
        "cudnnActivationMode_t": {
            "CUDNN_ACTIVATION_SIGMOID": 0,
            "CUDNN_ACTIVATION_RELU": 1,
            "CUDNN_ACTIVATION_TANH": 2,
            "CUDNN_ACTIVATION_CLIPPED_RELU": 3,
            "CUDNN_ACTIVATION_ELU": 4,
            "CUDNN_ACTIVATION_IDENTITY": 5,
            "CUDNN_ACTIVATION_SWISH": 6,
        },
        "cudnnSoftmaxAlgorithm_t": {
            "CUDNN_SOFTMAX_FAST": 0,
            "CUDNN_SOFTMAX_ACCURATE": 1,
            "CUDNN_SOFTMAX_LOG": 2,
        },
        "cudnnSoftmaxMode_t": {"CUDNN_SOFTMAX_MODE_INSTANCE": 0, "CUDNN_SOFTMAX_MODE_CHANNEL": 1},
        "cudnnBatchNormMode_t": {
            "CUDNN_BATCHNORM_PER_ACTIVATION": 0,
            "CUDNN_BATCHNORM_SPATIAL": 1,
            "CUDNN_BATCHNORM_SPATIAL_PERSISTENT": 2,
        },
        "cudnnBatchNormOps_t": {"CUDNN_BATCHNORM_OPS_BN": 0},
    },
    structs={
        "cudnnConvolutionFwdAlgoPerf_t": AlgorithmTrial,
        "cudnnConvolutionBwdDataAlgoPerf_t": AlgorithmTrial,
        "cudnnConvolutionBwdFilterAlgoPerf_t": AlgorithmTrial,
    },
)

_MATRIX = "void *, cudaDataType, int"
_MATRICES = f"{_MATRIX}, long long"
_PRODUCT = "cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int"

CUBLAS = Api(
    declarations=f"""
    cublasStatus_t cublasCreate_v2(cublasHandle_t *);
    cublasStatus_t cublasSetStream_v2(cublasHandle_t, cudaStream_t);
    cublasStatus_t cublasSetWorkspace_v2(cublasHandle_t, void *, size_t);
    cublasStatus_t cublasSetMathMode(cublasHandle_t, cublasMath_t);
    cublasStatus_t cublasGetProperty(libraryPropertyType, int *);
    char * cublasGetStatusName(cublasStatus_t);
    cublasStatus_t cublasGemmEx({_PRODUCT},
        {_SCALE}, {_MATRIX}, {_MATRIX}, {_SCALE}, {_MATRIX}, cublasComputeType_t, cublasGemmAlgo_t);
    cublasStatus_t cublasGemmStridedBatchedEx({_PRODUCT}, {_SCALE}, {_MATRICES}, {_MATRICES},
        {_SCALE}, {_MATRICES}, int, cublasComputeType_t, cublasGemmAlgo_t);
    """,
    status="cublasStatus_t",
    enums={
        "cublasStatus_t": {"CUBLAS_STATUS_SUCCESS": 0},
        "libraryPropertyType": {"MAJOR_VERSION": 0, "MINOR_VERSION": 1, "PATCH_LEVEL": 2},
        "cublasMath_t": {"CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION": 16},
        "cublasOperation_t": {"CUBLAS_OP_N": 0, "CUBLAS_OP_T": 1},
        "cudaDataType": {
            "CUDA_R_32F": 0,
            "CUDA_R_16F": 2,
            "CUDA_R_8I": 3,
            "CUDA_R_32I": 10,
            "CUDA_R_16BF": 14,
        },
        "cublasComputeType_t": {
            "CUBLAS_COMPUTE_32F": 68,
            "CUBLAS_COMPUTE_32I": 72,
            "CUBLAS_COMPUTE_32F_FAST_TF32": 77,
        },
        "cublasGemmAlgo_t": {"CUBLAS_GEMM_DEFAULT": -1},
    },
)
