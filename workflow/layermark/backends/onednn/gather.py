"""Gather, where it is a slice: a reorder from a window on x."""

from layermark.backends.onednn._plan import Steps
from layermark.backends.onednn._planner import Planner
from layermark.core.errors import Unsupported
from layermark.layers.gather import Gather


def plan(layer: Gather, planner: Planner) -> Steps:
    if layer.start is None or layer.step != 1 or planner.mode.is_backward:
        raise Unsupported("oneDNN has no gather, and only copies a slice with a step of one")
    dtype = planner.case.outputs["y"].dtype(planner.case.precision)
    x, y = (planner.memory(shape, dtype=dtype) for shape in (layer.input_shape, layer.output_shape))
    corner = [layer.start * (key == layer.axis) for key in layer.shape_keys]
    window = planner.window(x, layer.output_shape, corner)
    return Steps([planner.reorder(("x", window), ("y", y))], {"x": x})
