"""The examples that the backend does not have, on the host double and on hardware alike."""

from functools import partial

from layermark.core.axes import Layout, Mode, Precision
from tests.in_process import assert_conforms


def assert_miopen_conforms(backend, layer):
    for layout in Layout:
        assert_conforms(backend, layer, partial(refusal, layout=layout), layouts=[layout])


def refusal(layer, mode, precision, layout):
    """Words of the reason why it does not have this case, if it does not."""
    keys, bf16 = layer.settings(), precision is Precision.BF16
    if precision is Precision.TF32:
        return "has no tf32"
    match layer.kind:
        case "network":
            reasons = (refusal(*part, precision, layout) for part in layer.parts(mode))
            return next(filter(None, reasons), None)
        case "convolution" if layer.activation:
            return "fusion plans"
        case "convolution" if "pad_h_end" in keys:
            return "pads both ends alike"
        case "convolution" | "fully_connected" if (
            bf16 and layer.bias and mode is not Mode.BACKWARD_DATA
        ):
            return "Bias: miopenStatusNotImplemented"
        case "dropout" if bf16 and mode is not Mode.INFERENCE:
            return "has no bf16"
        case "lrn" if layer.d and not layer.is_across_channels:
            return "within a channel is 2-D"
        case "pooling" if layer.overhangs:
            return "divides by the whole window"
        case "lrn" | "pooling" if layout is Layout.NHWC:
            return "for nchw only"
        case "activation" | "lrn" | "pooling" | "softmax" if bf16:
            return "miopenStatusNotImplemented"
    return None
