"""The examples that the backend does not have, on the host double and on hardware alike."""

from layermark.core.axes import Layout, Mode, Precision
from tests.cuda.refusals import is_blocked, lacks_weights

_LAYERS = (
    *("activation", "batchnorm", "bypass", "convolution", "dropout", "fully_connected", "lrn"),
    *("matmul", "pooling", "softmax", "transpose"),
)
_ACTIVATIONS = (
    *("relu", "sigmoid", "tanh", "clipped_relu", "soft_relu"),
    *("abs", "leaky_relu", "elu", "pow"),
)


def miopen_refusal(case):
    """Words of the reason why it does not have this case, if it does not."""
    layer, mode, bf16 = case.layer, case.mode, case.precision is Precision.BF16
    match layer.kind:
        case "network":
            return None
        case _ if words := lacks_weights(case):
            return words
        case _ if case.precision in (Precision.TF32, Precision.INT8):
            return f"has no {case.precision}"
        case kind if kind not in _LAYERS:
            return f"has no {kind}"
        case _ if is_blocked(case):
            return "has no nc1hwc0"
        case "activation" if layer.activation_mode not in _ACTIVATIONS:
            return f"has no {layer.activation_mode}"
        case "activation" if layer.activation_mode == "pow" and mode.is_backward:
            return "leaves out dy"
        case "convolution" if layer.activation:
            return "fusion plans"
        case "convolution" if "pad_h_end" in layer.settings():
            return "pads both ends alike"
        case "convolution" | "fully_connected" if (
            bf16 and layer.bias and mode is not Mode.BACKWARD_DATA
        ):
            return "Bias: miopenStatusNotImplemented"
        case "dropout" if bf16 and mode is not Mode.INFERENCE:
            return "has no bf16"
        case "lrn" if layer.d and not layer.is_across_channels:
            return "within a channel is 2-D"
        case "pooling" if layer.is_l2:
            return "has no l2"
        case "pooling" if layer.overhangs:
            return "divides by the whole window"
        case "lrn" | "pooling" if case.layout is Layout.NHWC:
            return "for nchw only"
        case "activation" | "lrn" | "pooling" | "softmax" if bf16:
            return "miopenStatusNotImplemented"
    return None
