"""Pooling."""

from layermark.backends.onednn._plan import Plan
from layermark.backends.onednn._planner import WORTH_TRYING, Planner, padding
from layermark.core.errors import Unsupported
from layermark.layers.pooling import Pooling


def tags(layer: Pooling) -> tuple[str, ...]:
    return WORTH_TRYING


def plan(layer: Pooling, planner: Planner) -> Plan:
    if layer.is_l2:
        raise Unsupported("oneDNN has no L2 pooling")
    if layer.overhangs:
        raise Unsupported("oneDNN cannot count the padding yet leave out the overhang of ceil")
    if layer.has_empty_window:
        raise Unsupported("oneDNN does not define a window that lies wholly in the padding")
    dilations, before, _ = padding(layer.axes)
    # Only the end padding that a window reaches: oneDNN refuses a pad as large as the kernel.
    after = [max(0, axis.last_start + axis.kernel - axis.size) for axis in layer.axes]
    arguments = (
        f"dnnl_pooling_{layer.pool_mode}",
        *(planner.memory(layer.input_shape), planner.memory(layer.output_shape)),
        *([axis.stride for axis in layer.axes], layer.window, dilations, before, after),
    )
    forward = Plan("pooling_forward", (*planner.forward_pass, *arguments))
    return planner.either(forward, "pooling_backward", *arguments)
