"""Pad: a reorder into the middle of y, and one from a constant into each margin."""

import numpy as np

from layermark.backends.onednn._plan import Plan, Steps
from layermark.backends.onednn._planner import ROWS_ALIKE, Planner
from layermark.core.errors import Unsupported
from layermark.layers.pad import Pad


def tags(layer: Pad) -> tuple[str, ...]:
    return ROWS_ALIKE


def plan(layer: Pad, planner: Planner) -> Steps:
    if layer.pad_mode != "constant":
        raise Unsupported("oneDNN has no pad, and its copies can only make a constant border")
    inner, outer = map(planner.memory, (layer.input_shape, layer.output_shape))
    middle = planner.window(outer, layer.input_shape, (0, 0, *layer.along_axes("pad")))
    if planner.mode.is_backward:
        return Steps([planner.reorder(("dy", middle), ("dx", inner))], {"dy": outer})
    margins = [
        _margin(layer, planner, outer, axis, start, width)
        for axis, each in enumerate(layer.axes, 2)
        for start, width in ((0, each.pad), (each.pad + each.size, each.pad_end))
        if width
    ]
    return Steps([planner.reorder(("x", inner), ("y", middle)), *margins], {"y": outer})


def _margin(layer: Pad, planner: Planner, y: int, axis: int, start: int, width: int) -> Plan:
    shape = (*layer.output_shape[:axis], width, *layer.output_shape[axis + 1 :])
    corner = [start * (each == axis) for each in range(len(shape))]
    name, window = f"margin {axis} {start}", planner.window(y, shape, corner)
    border = np.full(shape, layer.pad_value, planner.case.precision.dtype)
    return planner.reorder((name, planner.memory(shape)), ("y", window)).given(**{name: border})
