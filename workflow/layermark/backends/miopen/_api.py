"""The functions, constants and structures of MIOpen 3 and rocBLAS that we use."""

import ctypes

from layermark.devices.native import Api


class Solution(ctypes.Structure):
    _fields_ = (
        ("time", ctypes.c_float),
        ("workspace_size", ctypes.c_size_t),
        ("solution_id", ctypes.c_uint64),
        ("algorithm", ctypes.c_int),
    )


class Finding(ctypes.Structure):
    _fields_ = (("fwd_algo", ctypes.c_int), ("time", ctypes.c_float), ("memory", ctypes.c_size_t))


_TENSOR = "miopenTensorDescriptor_t"
_CONVOLUTION = "miopenConvolutionDescriptor_t"
_DATA = f"{_TENSOR}, void *"
_SCALE = "void *"  # alpha or beta
_SCRATCH = "void *, size_t"
_FORWARD = f"{_SCALE}, {_DATA}, {_SCALE}, {_DATA}"
_BACKWARD = f"{_SCALE}, {_DATA}, {_DATA}, {_DATA}, {_SCALE}, {_DATA}"
_SOFTMAX = "miopenSoftmaxAlgorithm_t, miopenSoftmaxMode_t"
_NORM = f"miopenHandle_t, miopenBatchNormMode_t, {_SCALE}, {_SCALE}"
_DROPOUT = f"miopenHandle_t, miopenDropoutDescriptor_t, {_TENSOR}, {_DATA}, {_DATA}, {_SCRATCH}"
_PROBLEM = f"miopenHandle_t, {_TENSOR}, {_TENSOR}, {_CONVOLUTION}, {_TENSOR}"
_OPERANDS = f"miopenHandle_t, {_DATA}, {_DATA}, {_CONVOLUTION}, {_DATA}"

_LIFETIMES = "".join(
    f"""miopenStatus_t miopenCreate{kind}Descriptor(miopen{kind}Descriptor_t *);
        miopenStatus_t miopenDestroy{kind}Descriptor(miopen{kind}Descriptor_t);"""
    for kind in ("Tensor", "Convolution", "Pooling", "LRN", "Activation", "Dropout")
)

_PASSES = "".join(
    f"""miopenStatus_t miopenConvolution{name}GetWorkSpaceSize({_PROBLEM}, size_t *);
        miopenStatus_t miopenFindConvolution{name}Algorithm(
            {_OPERANDS}, int, int *, miopenConvAlgoPerf_t *, {_SCRATCH}, bool);
        miopenStatus_t miopenConvolution{name}GetSolution(
            {_PROBLEM}, size_t, size_t *, miopenConvSolution_t *);
        miopenStatus_t miopenConvolution{name}GetSolutionWorkspaceSize(
            {_PROBLEM}, uint64_t, size_t *);
        miopenStatus_t miopenConvolution{name}CompileSolution({_PROBLEM}, uint64_t);
        miopenStatus_t miopenConvolution{name}Immediate({_OPERANDS}, {_SCRATCH}, uint64_t);"""
    for name in ("Forward", "BackwardData", "BackwardWeights")
)

MIOPEN = Api(
    declarations=f"""
    miopenStatus_t miopenCreateWithStream(miopenHandle_t *, miopenAcceleratorQueue_t);
    miopenStatus_t miopenGetVersion(size_t *, size_t *, size_t *);
    char * miopenGetErrorString(miopenStatus_t);
    {_LIFETIMES}

    miopenStatus_t miopenSetNdTensorDescriptorWithLayout(
        {_TENSOR}, miopenDataType_t, miopenTensorLayout_t, int *, int);
    miopenStatus_t miopenSetTensorDescriptor({_TENSOR}, miopenDataType_t, int, int *, int *);
    miopenStatus_t miopenTransformTensor(miopenHandle_t, {_FORWARD});

    miopenStatus_t miopenInitConvolutionNdDescriptor(
        {_CONVOLUTION}, int, int *, int *, int *, miopenConvolutionMode_t);
    miopenStatus_t miopenSetConvolutionGroupCount({_CONVOLUTION}, int);
    miopenStatus_t miopenSetConvolutionAttribute({_CONVOLUTION}, miopenConvolutionAttrib_t, int);
    miopenStatus_t miopenSetConvolutionFindMode({_CONVOLUTION}, miopenConvolutionFindMode_t);
    {_PASSES}
    miopenStatus_t miopenConvolutionForwardBias(miopenHandle_t, {_FORWARD});
    miopenStatus_t miopenConvolutionBackwardBias(miopenHandle_t, {_FORWARD});

    miopenStatus_t miopenSetNdPoolingDescriptor(
        miopenPoolingDescriptor_t, miopenPoolingMode_t, int, int *, int *, int *);
    miopenStatus_t miopenSetPoolingIndexType(miopenPoolingDescriptor_t, miopenIndexType_t);
    miopenStatus_t miopenPoolingGetWorkSpaceSizeV2(miopenPoolingDescriptor_t, {_TENSOR}, size_t *);
    miopenStatus_t miopenPoolingForward(
        miopenHandle_t, miopenPoolingDescriptor_t, {_FORWARD}, bool, {_SCRATCH});
    miopenStatus_t miopenPoolingBackward(
        miopenHandle_t, miopenPoolingDescriptor_t, {_BACKWARD}, void *);

    miopenStatus_t miopenSetLRNDescriptor(
        miopenLRNDescriptor_t, miopenLRNMode_t, unsigned, double, double, double);
    miopenStatus_t miopenLRNGetWorkSpaceSize({_TENSOR}, size_t *);
    miopenStatus_t miopenLRNForward(
        miopenHandle_t, miopenLRNDescriptor_t, {_FORWARD}, bool, void *);
    miopenStatus_t miopenLRNBackward(miopenHandle_t, miopenLRNDescriptor_t, {_BACKWARD}, void *);

    miopenStatus_t miopenSetActivationDescriptor(
        miopenActivationDescriptor_t, miopenActivationMode_t, double, double, double);
    miopenStatus_t miopenActivationForward(
        miopenHandle_t, miopenActivationDescriptor_t, {_FORWARD});
    miopenStatus_t miopenActivationBackward(
        miopenHandle_t, miopenActivationDescriptor_t, {_BACKWARD});

    miopenStatus_t miopenSoftmaxForward_V2(miopenHandle_t, {_FORWARD}, {_SOFTMAX});
    miopenStatus_t miopenSoftmaxBackward_V2(
        miopenHandle_t, {_SCALE}, {_DATA}, {_DATA}, {_SCALE}, {_DATA}, {_SOFTMAX});

    miopenStatus_t miopenDeriveBNTensorDescriptor({_TENSOR}, {_TENSOR}, miopenBatchNormMode_t);
    miopenStatus_t miopenBatchNormalizationForwardInference(
        {_NORM}, {_DATA}, {_DATA}, {_TENSOR}, void *, void *, void *, void *, double);
    miopenStatus_t miopenBatchNormalizationForwardTraining({_NORM}, {_DATA}, {_DATA},
        {_TENSOR}, void *, void *, double, void *, void *, double, void *, void *);
    miopenStatus_t miopenBatchNormalizationBackward({_NORM}, {_SCALE}, {_SCALE},
        {_DATA}, {_DATA}, {_DATA}, {_TENSOR}, void *, void *, void *, double, void *, void *);

    miopenStatus_t miopenDropoutGetStatesSize(miopenHandle_t, size_t *);
    miopenStatus_t miopenDropoutGetReserveSpaceSize({_TENSOR}, size_t *);
    miopenStatus_t miopenSetDropoutDescriptor(miopenDropoutDescriptor_t, miopenHandle_t,
        float, {_SCRATCH}, unsigned long long, bool, bool, miopenRNGType_t);
    miopenStatus_t miopenDropoutForward({_DROPOUT});
    miopenStatus_t miopenDropoutBackward({_DROPOUT});
    """,
    status="miopenStatus_t",
    enums={
        "miopenStatus_t": {
            "miopenStatusAllocFailed": 4,
            "miopenStatusNotImplemented": 6,
            "miopenStatusUnsupportedOp": 8,
        },
        "miopenDataType_t": {"miopenHalf": 0, "miopenFloat": 1, "miopenBFloat16": 5},
        "miopenTensorLayout_t": {
            "miopenTensorNCHW": 0,
            "miopenTensorNHWC": 1,
            "miopenTensorNCDHW": 7,
            "miopenTensorNDHWC": 8,
        },
        "miopenConvolutionMode_t": {"miopenConvolution": 0},
        "miopenConvolutionAttrib_t": {
            "MIOPEN_CONVOLUTION_ATTRIB_FP16_ALT_IMPL": 0,
            "MIOPEN_CONVOLUTION_ATTRIB_MATH_TYPE": 3,
        },
        "miopenConvolutionFindMode_t": {"miopenConvolutionFindModeNormal": 1},
        "miopenConvAlgorithm_t": {
            "miopenConvolutionAlgoGEMM": 0,
            "miopenConvolutionAlgoDirect": 1,
            "miopenConvolutionAlgoFFT": 2,
            "miopenConvolutionAlgoWinograd": 3,
            "miopenConvolutionAlgoImplicitGEMM": 5,
        },
        "miopenPoolingMode_t": {
            "miopenPoolingMax": 0,
            "miopenPoolingAverage": 1,
            "miopenPoolingAverageInclusive": 2,
        },
        "miopenIndexType_t": {
            "miopenIndexUint8": 0,
            "miopenIndexUint16": 1,
            "miopenIndexUint32": 2,
        },
        "miopenLRNMode_t": {"miopenLRNWithinChannel": 0, "miopenLRNCrossChannel": 1},
        "miopenActivationMode_t": {
            "miopenActivationLOGISTIC": 1,
            "miopenActivationTANH": 2,
            "miopenActivationRELU": 3,
            "miopenActivationSOFTRELU": 4,
            "miopenActivationABS": 5,
            "miopenActivationPOWER": 6,
            "miopenActivationCLIPPEDRELU": 7,
            "miopenActivationLEAKYRELU": 8,
            "miopenActivationELU": 9,
        },
        "miopenSoftmaxAlgorithm_t": {
            "MIOPEN_SOFTMAX_FAST": 0,
            "MIOPEN_SOFTMAX_ACCURATE": 1,
            "MIOPEN_SOFTMAX_LOG": 2,
        },
        "miopenSoftmaxMode_t": {
            "MIOPEN_SOFTMAX_MODE_INSTANCE": 0,
            "MIOPEN_SOFTMAX_MODE_CHANNEL": 1,
        },
        "miopenBatchNormMode_t": {"miopenBNPerActivation": 0, "miopenBNSpatial": 1},
        "miopenRNGType_t": {"MIOPEN_RNG_PSEUDO_XORWOW": 0},
    },
    structs={"miopenConvSolution_t": Solution, "miopenConvAlgoPerf_t": Finding},
)

_MATRIX = "void *, rocblas_datatype, int"
_MATRICES = f"{_MATRIX}, int64_t"
_PRODUCT = "rocblas_handle, rocblas_operation, rocblas_operation, int, int, int"
_METHOD = "rocblas_datatype, rocblas_gemm_algo, int, unsigned"

ROCBLAS = Api(
    declarations=f"""
    rocblas_status rocblas_create_handle(rocblas_handle *);
    rocblas_status rocblas_set_stream(rocblas_handle, hipStream_t);
    rocblas_status rocblas_set_workspace(rocblas_handle, {_SCRATCH});
    rocblas_status rocblas_get_version_string(char *, size_t);
    char * rocblas_status_to_string(rocblas_status);
    rocblas_status rocblas_gemm_ex(
        {_PRODUCT}, {_SCALE}, {_MATRIX}, {_MATRIX}, {_SCALE}, {_MATRIX}, {_MATRIX}, {_METHOD});
    rocblas_status rocblas_gemm_strided_batched_ex({_PRODUCT},
        {_SCALE}, {_MATRICES}, {_MATRICES}, {_SCALE}, {_MATRICES}, {_MATRICES}, int, {_METHOD});
    """,
    status="rocblas_status",
    enums={
        "rocblas_status": {"rocblas_status_not_implemented": 2, "rocblas_status_memory_error": 5},
        "rocblas_operation": {"rocblas_operation_none": 111, "rocblas_operation_transpose": 112},
        "rocblas_datatype": {
            "rocblas_datatype_f16_r": 150,
            "rocblas_datatype_f32_r": 151,
            "rocblas_datatype_bf16_r": 168,
        },
        "rocblas_gemm_algo": {"rocblas_gemm_algo_standard": 0},
    },
)
