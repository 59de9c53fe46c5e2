"""Matmul: one rocBLAS call a pass."""

from layermark.backends.kernel import Kernel
from layermark.backends.miopen._bench import ONE, ZERO, MiopenBench
from layermark.devices.base import Launch
from layermark.layers.matmul import Matmul, Matrices


def prepare(layer: Matmul, bench: MiopenBench) -> Kernel:
    return bench.kernel(*multiply(layer, bench))


def multiply(layer: Matmul, bench: MiopenBench) -> tuple[str, Launch]:
    """The function's name, and its call."""
    product = layer.product(bench.mode)
    batch, rows, columns = product.result.batched_shape
    function, count = ("strided_batched_ex", [batch]) if batch > 1 else ("ex", [])

    def operand(matrices: Matrices) -> tuple[object, ...]:
        height, width = matrices.stored[-2:]
        stride = [height * width] if batch > 1 else []
        return bench.address(matrices.name), f"rocblas_datatype_{bench.precision}_r", width, *stride

    # rocBLAS is column-major: it sees each matrix transposed, so the factors change places.
    a, b, result = product.right, product.left, operand(product.result)
    solution = flags = 0
    return f"rocblas_gemm_{function}", bench.libraries.rocblas.bind(
        f"rocblas_gemm_{function}",
        bench.libraries.rocblas_handle,
        *(f"rocblas_operation_{'transpose' if m.is_transposed else 'none'}" for m in (a, b)),
        *(columns, rows, product.inner, ONE, *operand(a), *operand(b)),
        *(ZERO, *result, *result, *count),  # as the addend too, which a beta of zero leaves unread
        *("rocblas_datatype_f32_r", "rocblas_gemm_algo_standard", solution, flags),
    )
