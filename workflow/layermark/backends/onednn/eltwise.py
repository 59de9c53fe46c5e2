"""Eltwise: oneDNN's binary, with a post-op for each further input, or its sum."""

from functools import partial

from layermark.backends.onednn._merged import with_merged_axes
from layermark.backends.onednn._plan import Binary, Plan, Steps, Unary
from layermark.backends.onednn._planner import ALL_ALIKE, Planner, several_sources
from layermark.layers.eltwise import Eltwise

_FUNCTIONS = {"sum": "add", "prod": "mul", "max": "max", "sub": "sub", "div": "div"}
_NEGATION = Unary("linear", -1)
_AFTER_A_SWAP = {"sub": [_NEGATION], "div": [Unary("pow", 1, -1)]}


def tags(layer: Eltwise) -> tuple[str, ...]:
    return ALL_ALIKE


def plan(layer: Eltwise, planner: Planner) -> Plan | Steps:
    return with_merged_axes(planner, partial(_plan, layer))


def _plan(layer: Eltwise, planner: Planner) -> Plan | Steps:
    data, count = planner.memory(layer.output_shape), layer.num_inputs
    if planner.mode.is_backward:
        return _gradients(layer, planner)
    if layer.eltwise_mode == "sum" and count > 2:
        arguments = (planner.engine, data, count, [1.0] * count, [data] * count)
        return Plan("sum", arguments, names=several_sources(layer.operands))
    first, *others = layer.operands
    function = _FUNCTIONS[layer.eltwise_mode]
    if layer.repeats(first) > 1 and layer.repeats(others[0]) == 1:
        # The tuned kernel broadcasts only its second operand.
        swapped = _step(layer, planner, function, first)
        return planner.chain("y", others[0], swapped, *_AFTER_A_SWAP.get(function, ()))
    steps = (_step(layer, planner, function, name) for name in others)
    return planner.chain("y", first, *steps, start_shape=layer.input_shape)


def _step(layer: Eltwise, planner: Planner, function: str, operand: str) -> Binary:
    return Binary(function, operand, planner.memory(layer.shape_of(operand)))


def _gradients(layer: Eltwise, planner: Planner) -> Steps:
    """That of a broadcast operand is computed in the result's shape, and then summed."""
    data, steps, between = planner.memory(layer.output_shape), [], {}
    if layer.eltwise_mode == "max" and layer.num_inputs > 2:
        others = (_step(layer, planner, "max", name) for name in layer.operands[1:])
        steps, between = [planner.chain("y", "x", *others)], {"y": data}
    for name in layer.operands:
        if layer.repeats(name) == 1:
            steps.append(_unsummed(layer, planner, name, f"d{name}"))
            continue
        terms = "dy"
        if not _is_dy(layer, name):
            between[terms := f"terms of d{name}"] = data
            steps.append(_unsummed(layer, planner, name, terms))
        ends = (data, planner.memory(layer.shape_of(name)))
        arguments = (planner.engine, "dnnl_reduction_sum", *ends, 0, 0)
        steps.append(Plan("reduction", arguments, names={"SRC": terms, "DST": f"d{name}"}))
    return Steps(steps, between)


def _is_dy(layer: Eltwise, name: str) -> bool:
    return layer.eltwise_mode == "sum" or (layer.eltwise_mode, name) == ("sub", "x")


def _unsummed(layer: Eltwise, planner: Planner, name: str, result: str) -> Plan:
    data = planner.memory(layer.output_shape)
    others = [other for other in layer.operands if other != name]
    if _is_dy(layer, name):
        return planner.reorder(("dy", data), (result, data))
    if layer.eltwise_mode == "sub":
        function, *numbers = _NEGATION.arguments
        arguments = (planner.engine, "dnnl_forward_inference", function, data, data, *numbers)
        return Plan("eltwise_forward", arguments, names={"SRC": "dy", "DST": result})
    if layer.eltwise_mode == "prod":
        return planner.chain(result, "dy", *(_step(layer, planner, "mul", each) for each in others))
    if layer.eltwise_mode == "div":
        divide, multiply = _step(layer, planner, "div", "x1"), _step(layer, planner, "mul", "x")
        then: list[Binary | Unary] = [] if name == "x" else [multiply, divide, _NEGATION]
        return planner.chain(result, "dy", divide, *then)
    rival = others[0] if layer.num_inputs == 2 else "y"
    wins, scaled = _step(layer, planner, "le", name), Binary("mul", "dy", data)
    return planner.chain(result, rival, wins, scaled, start_shape=layer.shape_of(rival))
