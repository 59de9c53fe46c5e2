"""Softmax."""

import math

from layermark.backends.onednn._plan import Plan
from layermark.backends.onednn._planner import ROWS_ALIKE, WORTH_TRYING, Planner
from layermark.core.errors import Unsupported
from layermark.layers.softmax import Softmax


def _spans_image(layer: Softmax) -> bool:
    return layer.classes == math.prod(layer.input_shape[1:])


def tags(layer: Softmax) -> tuple[str, ...]:
    return ROWS_ALIKE if _spans_image(layer) else WORTH_TRYING


def plan(layer: Softmax, planner: Planner) -> Plan:
    if layer.softmax_algo == "fast":
        raise Unsupported("oneDNN always subtracts the maximum, which is softmax_algo=accurate")
    has_one_axis = layer.classes == layer.input_shape[axis := layer.summed_axes[0]]
    if _spans_image(layer) and not (has_one_axis and planner.pads(layer.c)):
        data, views, axis = planner.rows(layer.input_shape), planner.as_rows(), 1
    else:
        data, views = planner.memory(layer.input_shape), {}
    kind = f"dnnl_softmax_{layer.softmax_algo}"
    forward = Plan("softmax_forward", (*planner.forward_pass, kind, data, data, axis), views=views)
    return planner.either(forward, "softmax_backward", kind, data, data, data, axis)
