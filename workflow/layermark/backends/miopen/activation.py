"""Activation."""

from layermark.backends.kernel import Kernel
from layermark.backends.miopen._bench import Bench
from layermark.core.errors import Unsupported
from layermark.layers.activation import Activation

_FUNCTIONS = {
    "relu": "miopenActivationRELU",
    "sigmoid": "miopenActivationLOGISTIC",
    "tanh": "miopenActivationTANH",
    "clipped_relu": "miopenActivationCLIPPEDRELU",
    "soft_relu": "miopenActivationSOFTRELU",
}


def prepare(layer: Activation, bench: Bench) -> Kernel:
    if layer.activation_mode not in _FUNCTIONS:
        raise Unsupported(f"MIOpen's activation call has no {layer.activation_mode}")
    # alpha is the ceiling of a clipped ReLU, and tanh is beta * tanh(alpha * x).
    alpha, beta, gamma = layer.coefficient or 1, 1, 1
    descriptor, function = bench.descriptor("Activation"), _FUNCTIONS[layer.activation_mode]
    bench.miopen("miopenSetActivationDescriptor", descriptor, function, alpha, beta, gamma)
    return bench.unweighted("miopenActivation", descriptor, bench.as_stored)
