"""Activation: oneDNN's eltwise."""

from layermark.backends.onednn._plan import Plan, Unary
from layermark.backends.onednn._planner import ALL_ALIKE, Planner
from layermark.layers.activation import Activation


def tags(layer: Activation) -> tuple[str, ...]:
    return ALL_ALIKE


def unary(layer: Activation) -> Unary:
    return {
        "relu": Unary("relu"),
        "sigmoid": Unary("logistic"),
        "tanh": Unary("tanh"),
        "clipped_relu": Unary("clip_v2", 0, layer.coefficient),
        "soft_relu": Unary("soft_relu", 1),
    }[layer.activation_mode]


def plan(layer: Activation, planner: Planner) -> Plan:
    kind, *alpha_beta = unary(layer).arguments
    data = planner.memory(layer.input_shape)
    forward = Plan("eltwise_forward", (*planner.forward_pass, kind, data, data, *alpha_beta))
    return planner.either(forward, "eltwise_backward", kind, data, data, data, *alpha_beta)
