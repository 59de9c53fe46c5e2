"""The examples that the CPU's backends do not have."""

from layermark.core.axes import Precision


def numpy_refusal(case):
    return "have no tf32" if case.precision is Precision.TF32 else None


def onednn_refusal(case):
    layer, mode = case.layer, case.mode
    match layer.kind:
        case _ if case.precision is Precision.TF32:
            return "tf32"
        case "batchnorm" if mode.is_backward and not layer.save_intermediates:
            return "needs the statistics"
        case "lrn" if layer.local_size % 2 == 0:
            return "even local_size"
        case "pooling" if layer.overhangs:
            return "overhang of ceil"
        case "softmax" if layer.softmax_algo == "fast":
            return "always subtracts the maximum"
    return None
