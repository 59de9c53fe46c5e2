"""Layer normalisation and RMS normalisation, of each image as one row."""

from layermark.backends.onednn._plan import Plan
from layermark.backends.onednn._planner import ROWS_ALIKE, Planner, normalisation_flags
from layermark.core.errors import Unsupported
from layermark.layers.layernorm import LayerNorm


def tags(layer: LayerNorm) -> tuple[str, ...]:
    return ROWS_ALIKE


def plan(layer: LayerNorm, planner: Planner) -> Plan:
    if not layer.is_centred:
        planner.library.require("dnnl_rms_norm", "RMS norm")
        if planner.mode.is_backward and planner.library.release <= (3, 13):
            raise Unsupported("oneDNN's gradient of RMS norm is wrong: it subtracts a mean")
    flags = normalisation_flags("use_scale", "use_shift" if layer.is_centred else "rms_norm")
    data = planner.rows(layer.input_shape)
    settings = (None, layer.epsilon, flags)  # oneDNN describes the statistics itself
    arguments = (*planner.forward_pass, data, data, *settings)
    forward = Plan("layer_normalization_forward", arguments, views=planner.as_rows())
    backward = ("dnnl_backward", data, data, data, *settings)
    return planner.either(forward, "layer_normalization_backward", *backward)
