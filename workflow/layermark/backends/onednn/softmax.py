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
    if _spans_image(layer):
        data, views = planner.rows(layer.input_shape), planner.as_rows()
    else:
        data, views = planner.memory(layer.input_shape), {}
    kind, axis = f"dnnl_softmax_{layer.softmax_algo}", 1
    forward = Plan("softmax_forward", (*planner.forward_pass, kind, data, data, axis), views=views)
    return planner.either(forward, "softmax_backward", kind, data, data, data, axis)
