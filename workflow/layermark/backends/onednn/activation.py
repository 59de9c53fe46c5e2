"""Activation: oneDNN's eltwise or, for a function that it lacks, a binary with post-ops."""

import math

import numpy as np

from layermark.backends.onednn._plan import Binary, Plan, Unary
from layermark.backends.onednn._planner import ALL_ALIKE, Planner
from layermark.core.errors import Unsupported
from layermark.layers._curves import SELU_ALPHA, SELU_SCALE
from layermark.layers.activation import Activation


def tags(layer: Activation) -> tuple[str, ...]:
    return ALL_ALIKE


def plan(layer: Activation, planner: Planner) -> Plan:
    if layer.activation_mode in ("sin", "cos"):
        raise Unsupported(f"oneDNN has no {layer.activation_mode}")
    if not (function := unary(layer)):
        return _composed(layer, planner)
    kind, *alpha_beta = function.arguments
    data = planner.memory(layer.input_shape)
    forward = Plan("eltwise_forward", (*planner.forward_pass, kind, data, data, *alpha_beta))
    return planner.either(forward, "eltwise_backward", kind, data, data, data, *alpha_beta)


def unary(layer: Activation) -> Unary | None:
    return {
        **{
            name: Unary(name)
            for name in ("relu", "tanh", "gelu_tanh", "abs", "square", "exp", "log")
        },
        "sigmoid": Unary("logistic"),
        "clipped_relu": Unary("clip_v2", 0, layer.coefficient),
        "relu1": Unary("clip_v2", -1, 1),
        "leaky_relu": Unary("relu", layer.coefficient),
        "soft_relu": Unary("soft_relu", 1),
        "elu": Unary("elu", layer.coefficient),
        "hardsigmoid": Unary("hardsigmoid", layer.coefficient, 0.5),
        "gelu": Unary("gelu_erf"),
        "silu": Unary("swish", 1),
        "hardswish": Unary("hardswish", 1 / 6, 0.5),
        "rsqrt": Unary("pow", 1, -0.5),
        "linear": Unary("linear", layer.coefficient, layer.offset),
        "pow": Unary("pow", 1, layer.coefficient),
    }.get(layer.activation_mode)


def _composed(layer: Activation, planner: Planner) -> Plan:
    source, result = planner.ends
    data = planner.memory(layer.input_shape)
    one_value = planner.memory((1,) * len(layer.input_shape), "plain", np.float32)
    # Eltwise has no post-ops of its own kind, so max(x, x) stands in front of them.
    same, times_source = Binary("max", "x", data), Binary("mul", source, data)
    is_above = Binary("gt", "threshold", one_value)
    steps: list[Unary | Binary]
    match layer.activation_mode, planner.mode.is_backward:
        case "threshold_relu", _:
            first, steps = is_above, [times_source]
        case "softsign", is_backward:
            squared = [Unary("square")] * is_backward
            inverse = [Unary("abs"), Unary("linear", 1, 1), *squared, Unary("pow", 1, -1)]
            first, steps = same, [*inverse, times_source]
        case "selu", False:
            first, steps = same, [Unary("elu", SELU_ALPHA), Unary("linear", SELU_SCALE)]
        case _:  # selu's slope is scale * alpha * exp(t), where t is x, or above zero -log(alpha)
            t = Unary("linear", -math.log(SELU_ALPHA)), Binary("min", "x", data)
            slope = (*t, Unary("exp"), Unary("linear", SELU_SCALE * SELU_ALPHA))
            first, steps = is_above, [*slope, times_source]
    chain = planner.chain(result, "x", first, *steps)
    return chain.given(threshold=np.array([layer.coefficient], np.float32))
