"""Local response normalisation."""

from layermark.backends.onednn._plan import Plan
from layermark.backends.onednn._planner import WORTH_TRYING, Planner
from layermark.core.errors import Unsupported
from layermark.layers.lrn import Lrn


def tags(layer: Lrn) -> tuple[str, ...]:
    return WORTH_TRYING


def plan(layer: Lrn, planner: Planner) -> Plan:
    if layer.local_size % 2 == 0:
        raise Unsupported("oneDNN's window for an even local_size is one element short")
    kind = "dnnl_lrn_across_channels" if layer.is_across_channels else "dnnl_lrn_within_channel"
    data = planner.memory(layer.input_shape)
    settings = (layer.local_size, layer.alpha, layer.beta, layer.k)
    forward = Plan("lrn_forward", (*planner.forward_pass, kind, data, data, *settings))
    return planner.either(forward, "lrn_backward", kind, data, data, data, *settings)
