"""Reduce: oneDNN's reduction."""

import math
from itertools import groupby

from layermark.backends.onednn._memory import BLOCKS
from layermark.backends.onednn._plan import Plan
from layermark.backends.onednn._planner import WORTH_TRYING, Planner
from layermark.core.axes import Layout
from layermark.core.errors import Unsupported
from layermark.core.tensors import Shape
from layermark.layers.reduce import Reduce

# The algorithm, and the power to which it raises each magnitude.
_REDUCTIONS = {
    **{name: (name, 0) for name in ("sum", "mean", "max", "min")},
    "prod": ("mul", 0),
    "abs_sum": ("norm_lp_power_p_sum", 1),
    "square_sum": ("norm_lp_power_p_sum", 2),
}


def tags(layer: Reduce) -> tuple[str, ...]:
    return WORTH_TRYING


def plan(layer: Reduce, planner: Planner) -> Plan:
    if layer.reduce_mode not in _REDUCTIONS:
        raise Unsupported(f"oneDNN has no {layer.reduce_mode}")
    if planner.mode.is_backward:
        raise Unsupported("oneDNN's reduction has no backward pass")
    if layer.terms == 1:
        raise Unsupported("oneDNN refuses a reduction whose axes all have a size of one")
    name, power = _REDUCTIONS[layer.reduce_mode]
    if planner.tag in BLOCKS:
        (x, y), views = map(planner.memory, (layer.input_shape, layer.output_shape)), {}
    else:
        x, y = (planner.memory(shape, "plain") for shape in _merged(layer, Layout(planner.tag)))
        views = planner.as_rows()
    arguments = (planner.engine, f"dnnl_reduction_{name}", x, y, power, 0)
    return Plan("reduction", arguments, views=views)


def _merged(layer: Reduce, layout: Layout) -> tuple[Shape, Shape]:
    """The shapes of x and y in memory order, with neighbouring axes that fare alike made one.

    oneDNN's tuned kernel reduces only the last axes of a row-major tensor. It passes over a tensor
    in nhwc, or with trailing axes of size one, although the same bytes would do.
    """
    axes = (axis for axis in layout.order(len(layer.input_shape)) if layer.input_shape[axis] > 1)
    runs = [
        (math.prod(layer.input_shape[axis] for axis in run), is_reduced)
        for is_reduced, run in groupby(axes, lambda axis: axis in layer.reduced_axes)
    ]
    return tuple(size for size, _ in runs), tuple(1 if gone else size for size, gone in runs)
