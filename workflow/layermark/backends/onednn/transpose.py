"""Transpose: a reorder between y and a view of x with permuted strides."""

from layermark.backends.onednn._plan import Steps
from layermark.backends.onednn._planner import Planner
from layermark.layers.transpose import Transpose


def plan(layer: Transpose, planner: Planner) -> Steps:
    x, y = planner.memory(layer.input_shape), planner.memory(layer.output_shape)
    view = planner.strided(layer.view.shape, layer.view.strides)
    if planner.mode.is_backward:
        return Steps([planner.reorder(("dy", y), ("dx", view))], {"dx": x})
    return Steps([planner.reorder(("x", view), ("y", y))], {"x": x})
