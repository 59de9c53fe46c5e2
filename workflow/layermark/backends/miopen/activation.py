"""Activation."""

from layermark.backends.kernel import Kernel
from layermark.backends.miopen._bench import MiopenBench
from layermark.core.errors import Unsupported
from layermark.layers.activation import Activation

_FUNCTIONS = {
    "relu": "miopenActivationRELU",
    "sigmoid": "miopenActivationLOGISTIC",
    "tanh": "miopenActivationTANH",
    "clipped_relu": "miopenActivationCLIPPEDRELU",
    "soft_relu": "miopenActivationSOFTRELU",
    "abs": "miopenActivationABS",
    "leaky_relu": "miopenActivationLEAKYRELU",
    "elu": "miopenActivationELU",
    "pow": "miopenActivationPOWER",  # zero for a negative base, and so neither square nor linear
}


def prepare(layer: Activation, bench: MiopenBench) -> Kernel:
    if layer.activation_mode not in _FUNCTIONS:
        raise Unsupported(f"MIOpen's activation call has no {layer.activation_mode}")
    is_power = layer.activation_mode == "pow"
    if is_power and bench.mode.is_backward:
        raise Unsupported("MIOpen's gradient of pow leaves out dy")
    # pow is (alpha + beta * x) ^ gamma, tanh is beta * tanh(alpha * x), and others take alpha.
    alpha, beta, gamma = (0, 1, layer.coefficient) if is_power else (layer.coefficient or 1, 1, 1)
    descriptor, function = bench.descriptor("Activation"), _FUNCTIONS[layer.activation_mode]
    bench.miopen("miopenSetActivationDescriptor", descriptor, function, alpha, beta, gamma)
    return bench.unweighted("miopenActivation", descriptor, bench.as_stored)
