"""Gated activation: the activation call, and then a product in place."""

from layermark.backends.cudnn._bench import ONE, ZERO, CudnnBench
from layermark.backends.cudnn.activation import describe
from layermark.backends.kernel import Kernel
from layermark.core.errors import Unsupported
from layermark.layers.gated_activation import GatedActivation


def prepare(layer: GatedActivation, bench: CudnnBench) -> Kernel:
    if bench.mode.is_backward:
        raise Unsupported("cuDNN has no gradient of a gated activation; cudnn_graph has")
    x, up, y = map(bench.data, ("x", "up", "y"))
    gate = bench.bind("cudnnActivationForward", describe(layer.gate, bench), ONE, *x, ZERO, *y)
    multiply = bench.tensor_operation("CUDNN_OP_TENSOR_MUL")
    product = bench.bind("cudnnOpTensor", multiply, ONE, *y, ONE, *up, ZERO, *y)
    return bench.kernel("cudnnActivationForward+cudnnOpTensor", gate, product)
