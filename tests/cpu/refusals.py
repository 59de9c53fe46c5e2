"""The examples that the CPU's backends do not have."""

from layermark.core.axes import CHANNEL_BLOCK, Layout, Mode, Precision

INSTALLED_ONEDNN = (3, 2)


def numpy_refusal(case):
    return "have no tf32" if case.precision is Precision.TF32 else None


def onednn_refusal(case, release=INSTALLED_ONEDNN):
    """On a CPU that has the case's precision."""
    layer, mode = case.layer, case.mode

    def pads(channels):
        return case.layout is Layout.NC1HWC0 and channels % CHANNEL_BLOCK != 0

    match layer.kind:
        case _ if case.precision is Precision.TF32:
            return "tf32"
        case "fully_connected" | "matmul" | "moe" if case.weight_formats:
            if release < (3, 5):
                return "weights needs oneDNN 3.5"
            if layer.weights.startswith("fp8") and case.precision is Precision.F32:
                return "no f32 kernel"
            return None
        case "convolution" if case.precision is Precision.INT8 and layer.zero_points == "both":
            return "no int8 kernel"
        case "pad" if layer.pad_mode != "constant":
            return "constant border"
        case "cross_entropy":
            return f"has no {layer.kind}"
        case "activation" if layer.activation_mode in ("sin", "cos"):
            return f"has no {layer.activation_mode}"
        case "gather" if layer.start is None and layer.axis == "n" and not mode.is_backward:
            return None
        case "gather" if layer.start is None or layer.step != 1 or mode.is_backward:
            return "has no gather"
        case "cast" if layer.from_type == "int64":
            return "has no int64"
        case "batchnorm" if mode.is_backward and not layer.save_intermediates:
            return "needs the statistics"
        case "lrn" if layer.local_size % 2 == 0:
            return "even local_size"
        case "pooling" if layer.is_l2:
            return "no L2 pooling"
        case "pooling" if layer.overhangs:
            return "overhang of ceil"
        case "softmax" if layer.softmax_algo == "fast":
            return "always subtracts the maximum"
        case "instancenorm" if release < (3, 3):
            return "needs oneDNN 3.3"
        case "embedding" if mode.is_backward:
            return "has no scatter"
        case "reduce" if layer.reduce_mode == "logsumexp":
            return "has no logsumexp"
        case "reduce" if mode.is_backward:
            return "no backward pass"
        case "concat" | "split" if (layer.kind == "concat") == (mode is Mode.BACKWARD_DATA):
            is_inside = layer.axis == "c" and any(map(pads, layer.part_sizes[:-1]))
            return "inside a block" if is_inside else None
    return "padding of the last block" if pads(layer.c) and _takes_whole_images(layer) else None


def _takes_whole_images(layer):
    match layer.kind:
        case "batchnorm":
            return not layer.is_spatial
        case "softmax":
            return layer.softmax_mode == "instance"
    return layer.kind == "layernorm"
