"""Reduce. cuDNN has no calls for its gradients."""

from layermark.backends._shared.gpu_tensors import GpuTensor
from layermark.backends.cudnn._bench import ONE, ZERO, CudnnBench, as_stored
from layermark.backends.kernel import Kernel
from layermark.core.errors import Unsupported
from layermark.devices.base import Launch
from layermark.layers.reduce import Reduce

# NORM2 is the root of square_sum.
_OPERATIONS = {
    "sum": "CUDNN_REDUCE_TENSOR_ADD",
    "mean": "CUDNN_REDUCE_TENSOR_AVG",
    "prod": "CUDNN_REDUCE_TENSOR_MUL",
    "max": "CUDNN_REDUCE_TENSOR_MAX",
    "min": "CUDNN_REDUCE_TENSOR_MIN",
    "abs_sum": "CUDNN_REDUCE_TENSOR_NORM1",
}


def prepare(layer: Reduce, bench: CudnnBench) -> Kernel:
    if layer.reduce_mode not in _OPERATIONS:
        raise Unsupported(f"cuDNN's reduction has no {layer.reduce_mode}")
    if bench.mode.is_backward:
        raise Unsupported("cuDNN has no gradient of reduce")
    if layer.terms == 1:
        raise Unsupported("cuDNN's reduction needs an axis that is longer than one")
    x, y = map(as_stored, bench.tensors.ends)
    return bench.kernel("cudnnReduceTensor", reduction(layer.reduce_mode, x, y, bench))


def reduction(mode: str, source: GpuTensor, target: GpuTensor, bench: CudnnBench) -> Launch:
    """Along the axes on which `target` has a size of one."""
    descriptor, x, y = bench.descriptor("ReduceTensor"), *map(bench.operand, (source, target))
    bench.cudnn(
        "cudnnSetReduceTensorDescriptor",
        *(descriptor, _OPERATIONS[mode], "CUDNN_DATA_FLOAT", "CUDNN_PROPAGATE_NAN"),
        *("CUDNN_REDUCE_TENSOR_NO_INDICES", "CUDNN_32BIT_INDICES"),
    )
    workspace = bench.scratch(bench.ask("cudnnGetReductionWorkspaceSize", descriptor, x[0], y[0]))
    return bench.bind("cudnnReduceTensor", descriptor, None, 0, *workspace, ONE, *x, ZERO, *y)
