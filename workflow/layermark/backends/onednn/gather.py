"""Gather: a concat of whole rows, or for a slice a reorder from a window on x."""

import math

from layermark.backends.onednn._plan import Steps
from layermark.backends.onednn._planner import Planner
from layermark.backends.onednn._rows import gathering
from layermark.core.errors import Unsupported
from layermark.layers.gather import Gather


def plan(layer: Gather, planner: Planner) -> Steps:
    picks_rows = layer.start is None and math.prod(layer.input_shape[: layer.axis_index]) == 1
    if planner.mode.is_backward or not (
        picks_rows or (layer.start is not None and layer.step == 1)
    ):
        raise Unsupported(
            "oneDNN has no gather, and only copies rows or a slice with a step of one"
        )
    dtype = planner.case.outputs["y"].dtype(planner.case.precision)
    x, y = (planner.memory(shape, dtype=dtype) for shape in (layer.input_shape, layer.output_shape))
    if layer.start is None:
        rows, width = (
            planner.inputs["indices"].tolist(),
            math.prod(layer.input_shape) // layer.length,
        )
        copies = gathering(planner, "x", rows, width, "y", dtype)
        return Steps(copies, {"x": x, "y": y}, flags=("known_indices",))
    corner = [layer.start * (key == layer.axis) for key in layer.shape_keys]
    window = planner.window(x, layer.output_shape, corner)
    return Steps([planner.reorder(("x", window), ("y", y))], {"x": x})
