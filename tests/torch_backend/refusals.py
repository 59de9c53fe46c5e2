"""The examples that PyTorch does not have on a CPU."""

from layermark.core.axes import Precision
from tests.cuda.refusals import is_blocked


def torch_refusal(case):
    layer, is_half = case.layer, case.precision in (Precision.F16, Precision.BF16)
    match layer.kind:
        case _ if case.precision is Precision.TF32:
            return "tf32 only on NVIDIA's GPUs"
        case "network":
            return None
        case _ if is_blocked(case):
            return "no blocked layout"
        case "matmul" if case.weight_formats and (layer.n * layer.c > 1 or layer.transpose_a):
            return "have no batch"
        case _ if any(each.startswith("fp8") for each in case.weight_formats):
            return "unpacks fp8 weights"
        case _ if case.precision is Precision.INT8:
            return _int8_refusal(layer)
        case "batchnorm" if case.mode.is_backward and not layer.save_intermediates:
            return "needs the statistics that were saved"
        case "lrn" if is_half and (layer.local_size % 2 if layer.is_across_channels else layer.d):
            return "avg_pool3d"
        case "pooling" if is_half and layer.d and layer.pool_mode != "max":
            return None if layer.window == layer.input_shape[2:] else "avg_pool3d"
        case "softmax" if layer.softmax_algo == "fast":
            return "always subtracts the maximum"
    return None


def _int8_refusal(layer):
    is_convolution = layer.kind == "convolution"
    if not layer.requantize:
        if is_convolution:
            return "does not give its accumulators"
        return None if layer.zero_points == "none" else "only without zero points"
    if layer.zero_points == "both":
        return "weights have no zero point"
    if is_convolution and layer.is_transposed:
        return "is not transposed"
    return "fuses nothing in 3-D" if is_convolution and layer.d and layer.activation else None
