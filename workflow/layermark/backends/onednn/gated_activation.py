"""Gated activation: one binary, with the function and the product as its post-ops."""

from dataclasses import replace

from layermark.backends.onednn import activation
from layermark.backends.onednn._plan import Binary, Plan, Steps
from layermark.backends.onednn._planner import Planner
from layermark.layers.gated_activation import GatedActivation


def plan(layer: GatedActivation, planner: Planner) -> Plan | Steps:
    data, function = planner.memory(layer.input_shape), activation.unary(layer.gate)
    assert function

    def gated(result: str, factor: str) -> Plan:
        """A binary cannot begin with a function of one tensor, so max(x, x) stands in front."""
        steps = (Binary("max", "x", data), function, Binary("mul", factor, data))
        return planner.chain(result, "x", steps[0], *steps[1:])

    if not planner.mode.is_backward:
        return gated("y", "up")
    scaled = planner.chain("scaled", "dy", Binary("mul", "up", data))
    slope = replace(activation.plan(layer.gate, planner), names={"DIFF_DST": "scaled"})
    return Steps([scaled, slope, gated("dup", "dy")], {"scaled": data})
