"""Eltwise: oneDNN's binary, with a post-op for each further input, or its sum."""

from layermark.backends.onednn._plan import Binary, Plan, Steps
from layermark.backends.onednn._planner import ALL_ALIKE, Planner, several_sources
from layermark.layers.eltwise import Eltwise

_FUNCTIONS = {"sum": "add", "prod": "mul", "max": "max"}


def tags(layer: Eltwise) -> tuple[str, ...]:
    return ALL_ALIKE


def plan(layer: Eltwise, planner: Planner) -> Plan | Steps:
    data, count = planner.memory(layer.input_shape), layer.num_inputs

    def combined(result: str, names: list[str]) -> Plan:
        steps = (Binary(_FUNCTIONS[layer.eltwise_mode], name, data) for name in names[1:])
        return planner.chain(result, names[0], *steps)

    def gradient(name: str) -> Plan:
        others = [other for other in layer.operands if other != name]
        if layer.eltwise_mode == "sum":
            return planner.reorder(("dy", data), (f"d{name}", data))
        if layer.eltwise_mode == "prod":
            return combined(f"d{name}", [*others, "dy"])
        rival = others[0] if count == 2 else "y"
        return planner.chain(f"d{name}", rival, Binary("le", name, data), Binary("mul", "dy", data))

    if planner.mode.is_backward:
        gradients = list(map(gradient, layer.operands))
        if layer.eltwise_mode == "max" and count > 2:
            return Steps([combined("y", layer.operands), *gradients], {"y": data})
        return Steps(gradients)
    if layer.eltwise_mode == "sum" and count > 2:
        arguments = (planner.engine, data, count, [1.0] * count, [data] * count)
        return Plan("sum", arguments, names=several_sources(layer.operands))
    return combined("y", layer.operands)
