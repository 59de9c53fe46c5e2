"""Eltwise: a call for each operand after the first. cuDNN has no calls for its gradients."""

from layermark.backends._shared.gpu_bench import Operand
from layermark.backends.cudnn._bench import ONE, ZERO, CudnnBench
from layermark.backends.kernel import Kernel
from layermark.core.errors import Unsupported
from layermark.devices.base import Launch
from layermark.layers.eltwise import Eltwise

_OPERATIONS = {
    "sum": "CUDNN_OP_TENSOR_ADD",
    "prod": "CUDNN_OP_TENSOR_MUL",
    "max": "CUDNN_OP_TENSOR_MAX",
}
_MOST_IN_HALF = 8  # operands: every call rounds, and many roundings would fail verification


def prepare(layer: Eltwise, bench: CudnnBench) -> Kernel:
    if bench.mode.is_backward:
        raise Unsupported("cuDNN has no gradient of eltwise")
    is_half = bench.tensors["y"].dtype.itemsize == 2
    if is_half and layer.eltwise_mode != "max" and layer.num_inputs > _MOST_IN_HALF:
        raise Unsupported("cuDNN would round to half precision after each of so many operands")
    descriptor, y = bench.descriptor("OpTensor"), bench.data("y")
    settings = (_OPERATIONS[layer.eltwise_mode], "CUDNN_DATA_FLOAT", "CUDNN_PROPAGATE_NAN")
    bench.cudnn("cudnnSetOpTensorDescriptor", descriptor, *settings)

    def step(so_far: Operand, operand: Operand) -> Launch:  # only the first may be y itself
        return bench.bind("cudnnOpTensor", descriptor, ONE, *so_far, ONE, *operand, ZERO, *y)

    first, second, *others = map(bench.data, layer.operands)
    return bench.kernel("cudnnOpTensor", step(first, second), *(step(y, each) for each in others))
