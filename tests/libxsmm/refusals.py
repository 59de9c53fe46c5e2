"""The examples that LIBXSMM does not have, on a CPU with AVX-512."""

from dataclasses import replace

from layermark.core.axes import Mode, Precision
from tests.cuda.refusals import lacks_weights


def libxsmm_refusal(case):
    layer = case.layer
    if words := lacks_weights(case):
        return words
    if layer.kind not in _REFUSALS:
        return None if layer.kind == "network" else f"has no {layer.kind}"
    if case.precision not in (Precision.F32, Precision.BF16):
        return "f32 and bf16 only"
    reasons = _REFUSALS[layer.kind](layer, case.mode, case.precision is Precision.BF16)
    return next(filter(reasons.get, reasons), None)


def _window(layer):
    return {
        "are 2-D": layer.d,
        "pads both ends alike": any(replace(a, pad_end=a.pad).steps != a.steps for a in layer.axes),
    }


def _convolution(layer, mode, bf16):
    return {
        "no groups": layer.groups > 1,
        "no transposed form": layer.is_transposed,
        "no fused activation": layer.activation,
        "no bias": layer.bias and mode is not Mode.BACKWARD_DATA,
        **_window(layer),
        "gradients in bf16": bf16 and mode.is_backward,
        "in pairs": bf16 and layer.c % 2,
    }


def _pooling(layer, mode, bf16):
    excludes_padding = layer.pool_mode == "avg_exclude_padding" and (layer.pad_h or layer.pad_w)
    return {
        "by maximum and by average only": layer.is_l2,
        **_window(layer),
        "divides by the whole window": excludes_padding,
    }


def _fully_connected(layer, mode, bf16):
    return {"in pairs": bf16 and (layer.features % 2 or layer.terms(mode) % 2)}


_REFUSALS = {"convolution": _convolution, "pooling": _pooling, "fully_connected": _fully_connected}
