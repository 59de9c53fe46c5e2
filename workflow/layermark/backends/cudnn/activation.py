"""Activation."""

from layermark.backends.base import Kernel
from layermark.backends.cudnn._api import CUDNN
from layermark.backends.cudnn._bench import Bench
from layermark.core.errors import Unsupported
from layermark.layers.activation import Activation


def prepare(layer: Activation, bench: Bench) -> Kernel:
    function = f"CUDNN_ACTIVATION_{layer.activation_mode.upper()}"
    if function not in CUDNN.enums["cudnnActivationMode_t"]:
        raise Unsupported(f"cuDNN's activation call has no {layer.activation_mode}")
    descriptor = bench.descriptor("Activation")
    settings = (function, "CUDNN_PROPAGATE_NAN", layer.coefficient)
    bench.cudnn("cudnnSetActivationDescriptor", descriptor, *settings)
    return bench.unweighted("cudnnActivation", descriptor)
