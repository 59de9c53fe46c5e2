"""Reduce: oneDNN's reduction."""

from layermark.backends.onednn._plan import Plan
from layermark.backends.onednn._planner import WORTH_TRYING, Planner
from layermark.core.errors import Unsupported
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
    x, y = planner.memory(layer.input_shape), planner.memory(layer.output_shape)
    return Plan("reduction", (planner.engine, f"dnnl_reduction_{name}", x, y, power, 0))
