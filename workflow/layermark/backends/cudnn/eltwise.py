"""Eltwise: a call for each operand after the first. cuDNN has no calls for its gradients."""

import ctypes

from layermark.backends.cudnn._bench import ONE, ZERO, CudnnBench
from layermark.backends.kernel import Kernel
from layermark.core.errors import Unsupported
from layermark.devices.base import Launch
from layermark.layers.eltwise import Eltwise

_OPERATIONS = {
    "sum": "CUDNN_OP_TENSOR_ADD",
    "sub": "CUDNN_OP_TENSOR_ADD",  # with a scale of -1
    "prod": "CUDNN_OP_TENSOR_MUL",
    "max": "CUDNN_OP_TENSOR_MAX",
}
_MINUS_ONE = ctypes.pointer(ctypes.c_float(-1))
_MOST_IN_HALF = 8  # operands: every call rounds, and many roundings would fail verification


def prepare(layer: Eltwise, bench: CudnnBench) -> Kernel:
    if bench.mode.is_backward:
        raise Unsupported("cuDNN has no gradient of eltwise")
    if layer.eltwise_mode not in _OPERATIONS:
        raise Unsupported(f"cuDNN has no {layer.eltwise_mode}")
    if min(map(layer.repeats, layer.operands)) > 1:
        raise Unsupported("cuDNN broadcasts only one operand")
    is_half = bench.tensors["y"].dtype.itemsize == 2
    if is_half and layer.eltwise_mode != "max" and layer.num_inputs > _MOST_IN_HALF:
        raise Unsupported("cuDNN would round to half precision after each of so many operands")
    descriptor, y = bench.tensor_operation(_OPERATIONS[layer.eltwise_mode]), bench.data("y")

    def step(
        *names: str,
    ) -> Launch:  # only the first may be y itself, and only the second broadcast
        is_sub = layer.eltwise_mode == "sub"
        a, b = ((_MINUS_ONE if is_sub and n == "x1" else ONE, *bench.data(n)) for n in names)
        return bench.bind("cudnnOpTensor", descriptor, *a, *b, ZERO, *y)

    first, second, *others = sorted(layer.operands, key=layer.repeats)
    return bench.kernel("cudnnOpTensor", step(first, second), *(step("y", each) for each in others))
