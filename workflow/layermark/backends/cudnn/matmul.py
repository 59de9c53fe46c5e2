"""Matmul: one cuBLAS call a pass."""

import ctypes

from layermark.backends.cudnn._bench import ONE, ZERO, CudnnBench
from layermark.backends.kernel import Kernel
from layermark.core.axes import Precision
from layermark.devices.base import Launch
from layermark.layers.matmul import Matmul, Matrices

_DATA_TYPES = {
    "float32": "CUDA_R_32F",
    "float16": "CUDA_R_16F",
    "bfloat16": "CUDA_R_16BF",
    "int8": "CUDA_R_8I",
    "int32": "CUDA_R_32I",
}
_SUMS = {Precision.TF32: "CUBLAS_COMPUTE_32F_FAST_TF32", Precision.INT8: "CUBLAS_COMPUTE_32I"}
# alpha and beta are of the sums' type. Zero is the same in both.
_INTEGER_ONE = ctypes.pointer(ctypes.c_int32(1))


def prepare(layer: Matmul, bench: CudnnBench) -> Kernel:
    return bench.kernel(*multiply(layer, bench))


def multiply(layer: Matmul, bench: CudnnBench) -> tuple[str, Launch]:
    """The function's name, and its call."""
    product = layer.product(bench.mode)
    batch, rows, columns = product.result.batched_shape
    function, count = ("cublasGemmStridedBatchedEx", [batch]) if batch > 1 else ("cublasGemmEx", [])

    def operand(matrices: Matrices) -> tuple[object, ...]:
        tensor, (height, width) = bench.tensors[matrices.name], matrices.stored[-2:]
        stride = [height * width] if batch > 1 else []
        return tensor.address, _DATA_TYPES[tensor.dtype.name], width, *stride

    # cuBLAS is column-major: it sees each of our matrices transposed, so the factors change places.
    a, b, c = product.right, product.left, product.result
    one = _INTEGER_ONE if bench.precision.sum_format.is_integer else ONE
    return function, bench.libraries.cublas.bind(
        function,
        bench.libraries.cublas_handle,
        *("CUBLAS_OP_T" if each.is_transposed else "CUBLAS_OP_N" for each in (a, b)),
        *(columns, rows, product.inner, one, *operand(a), *operand(b), ZERO, *operand(c), *count),
        _SUMS.get(bench.precision, "CUBLAS_COMPUTE_32F"),
        "CUBLAS_GEMM_DEFAULT",
    )
