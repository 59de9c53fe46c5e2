"""Layer normalisation and RMS normalisation, of each image as one row."""

from layermark.backends.onednn._plan import Plan, Steps
from layermark.backends.onednn._planner import ROWS_ALIKE, Planner, normalisation_flags
from layermark.backends.onednn._rms_norm import composed_rms_norm
from layermark.layers.layernorm import LayerNorm


def tags(layer: LayerNorm) -> tuple[str, ...]:
    return ROWS_ALIKE


def plan(layer: LayerNorm, planner: Planner) -> Plan | Steps:
    # Up to 3.13 at least, oneDNN's gradient of RMS norm is wrong: it subtracts a mean.
    is_wrong = planner.mode.is_backward and planner.library.release <= (3, 13)
    if not layer.is_centred and (is_wrong or not planner.library.has("dnnl_rms_norm")):
        return composed_rms_norm(layer, planner)
    flags = normalisation_flags("use_scale", "use_shift" if layer.is_centred else "rms_norm")
    data = planner.rows(layer.input_shape)
    settings = (None, layer.epsilon, flags)  # oneDNN describes the statistics itself
    arguments = (*planner.forward_pass, data, data, *settings)
    forward = Plan("layer_normalization_forward", arguments, views=planner.as_rows())
    backward = ("dnnl_backward", data, data, data, *settings)
    return planner.either(forward, "layer_normalization_backward", *backward)
