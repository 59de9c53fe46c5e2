"""The examples that each GPU backend does not have, on the host double and on hardware alike."""

from layermark.core.axes import Layout, Mode, Precision

_ABSENT = ("attention", "cast", "cross_entropy", "embedding", "layernorm", "moe", "resize")
_ACTIVATIONS = ("relu", "sigmoid", "tanh", "clipped_relu", "elu", "silu")


def is_blocked(case):
    return Layout.NC1HWC0 in map(case.layout_of, (case.inputs | case.outputs).values())


def lacks_weights(case, formats=()):
    """Words of the refusal of a backend that has only these weight-only formats."""
    return next(
        (f"no kernel for {each} weights" for each in case.weight_formats - {*formats}), None
    )


def cudnn_refusal(case):
    """Words of the reason why cuDNN does not have this case, if it does not."""
    layer, mode, bf16 = case.layer, case.mode, case.precision is Precision.BF16
    match layer.kind:
        case "network":
            return None
        case _ if words := lacks_weights(case):
            return words
        case kind if kind in _ABSENT:
            return f"has no {kind}"
        case _ if is_blocked(case):
            return "has no nc1hwc0"
        case _ if case.precision is Precision.INT8 and (words := _int8_refusal(case)):
            return words
        case "gated_activation" if mode.is_backward:
            return "has no gradient"
        case "activation" | "gated_activation" if layer.activation_mode not in _ACTIVATIONS:
            return f"has no {layer.activation_mode}"
        case "convolution" if "pad_h_end" in layer.settings():
            return "pads both ends alike"
        case "convolution" if layer.fuse == "relu6":
            return "ReLU only"
        case "convolution" | "fully_connected" if bf16 and "db" in case.outputs:
            return "cudnnConvolutionBackwardBias: CUDNN_STATUS_NOT_SUPPORTED"
        case "dropout" if bf16 and mode is not Mode.INFERENCE:
            return "cudnnDropoutForward: CUDNN_STATUS_NOT_SUPPORTED"
        case "instancenorm" if case.layout is Layout.NHWC and layer.c > 1:
            return "in nchw only"
        case "instancenorm" if bf16 and mode.is_backward and layer.n > 1:
            return "cudnnReduceTensor: CUDNN_STATUS_NOT_SUPPORTED"
        case "lrn" if not layer.is_across_channels:
            return "across channels only"
        case "lrn" if bf16:
            return "cudnnLRNCrossChannelForward: CUDNN_STATUS_NOT_SUPPORTED"
        case "pad" if layer.pad_mode != "constant":
            return "a constant only"
        case "pooling" if layer.is_l2:
            return "has no l2"
        case "pooling" if layer.pool_mode == "avg_include_padding":
            return "pads both ends alike" if "pad_h_end" in layer.settings() else None
        case "reduce" if layer.reduce_mode in ("square_sum", "logsumexp"):
            return f"has no {layer.reduce_mode}"
        case "eltwise" | "reduce" if mode.is_backward:
            return "has no gradient"
        case "eltwise" if layer.eltwise_mode == "div":
            return "has no div"
        case "eltwise" if "none" not in (layer.broadcast, layer.broadcast_first):
            return "only one operand"
        case "gather" if layer.start is None or layer.step < 1:
            return "has no gather"
        case "reduce" if bf16:
            return "cudnnReduceTensor: CUDNN_STATUS_NOT_SUPPORTED"
    return None


def _int8_refusal(case):
    layer, is_convolution = case.layer, case.layer.kind == "convolution"
    has_zero_points = layer.zero_points != "none"
    if not is_convolution and not layer.requantize:
        if layer.bias or has_zero_points:
            return "no bias and no zero points"
    elif has_zero_points or layer.scale_mode == "per_channel" or not layer.requantize:
        return "one scale, no zero points and no int32 output"
    if is_convolution and (layer.d or layer.is_transposed or max(layer.along_axes("dilation")) > 1):
        return "neither dilated nor transposed"
    if (layer.c if is_convolution else layer.features) % 4 or layer.num_output % 4:
        return "in multiples of 4"
    return "for nhwc only" if is_convolution and case.layout is Layout.NCHW else None


def cupy_refusal(case):
    if words := lacks_weights(case, ("int8", "int4")):
        return words
    if case.precision is Precision.BF16 or getattr(case.layer, "to_type", "") == "bf16":
        return "support for bf16"
    return "have no tf32" if case.precision is Precision.TF32 else None
