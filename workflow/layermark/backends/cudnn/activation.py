"""Activation."""

from layermark.backends.cudnn._bench import CudnnBench
from layermark.backends.kernel import Kernel
from layermark.core.errors import Unsupported
from layermark.layers.activation import Activation

_FUNCTIONS = {
    "relu": "CUDNN_ACTIVATION_RELU",
    "sigmoid": "CUDNN_ACTIVATION_SIGMOID",
    "tanh": "CUDNN_ACTIVATION_TANH",
    "clipped_relu": "CUDNN_ACTIVATION_CLIPPED_RELU",
    "elu": "CUDNN_ACTIVATION_ELU",
    "silu": "CUDNN_ACTIVATION_SWISH",
}


def prepare(layer: Activation, bench: CudnnBench) -> Kernel:
    return bench.unweighted("cudnnActivation", describe(layer, bench))


def describe(layer: Activation, bench: CudnnBench) -> int:
    if layer.activation_mode not in _FUNCTIONS:
        raise Unsupported(f"cuDNN's activation call has no {layer.activation_mode}")
    descriptor = bench.activation(_FUNCTIONS[layer.activation_mode], layer.coefficient)
    if layer.activation_mode == "silu":  # swish is x * sigmoid(beta * x)
        bench.cudnn("cudnnSetActivationDescriptorSwishBeta", descriptor, 1)
    return descriptor
