"""Instance normalisation: oneDNN's group normalisation, with a group for each channel."""

from layermark.backends.onednn._plan import Plan
from layermark.backends.onednn._planner import WORTH_TRYING, Planner, normalisation_flags
from layermark.layers.instancenorm import InstanceNorm


def tags(layer: InstanceNorm) -> tuple[str, ...]:
    return WORTH_TRYING


def plan(layer: InstanceNorm, planner: Planner) -> Plan:
    planner.library.require("dnnl_group_normalization", "instancenorm")
    data = planner.memory(layer.input_shape)
    settings = (layer.c, layer.epsilon, normalisation_flags("use_scale", "use_shift"))
    forward = Plan("group_normalization_forward", (*planner.forward_pass, data, data, *settings))
    backward = ("dnnl_backward", data, data, data, *settings)
    return planner.either(forward, "group_normalization_backward", *backward)
