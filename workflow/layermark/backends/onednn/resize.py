"""Resize: oneDNN's resampling."""

from layermark.backends.onednn._plan import Plan
from layermark.backends.onednn._planner import WORTH_TRYING, Planner
from layermark.layers.resize import Resize


def tags(layer: Resize) -> tuple[str, ...]:
    return WORTH_TRYING


def plan(layer: Resize, planner: Planner) -> Plan:
    kind = f"dnnl_resampling_{'nearest' if layer.resize_mode == 'nearest' else 'linear'}"
    arguments = (kind, None, planner.memory(layer.input_shape), planner.memory(layer.output_shape))
    forward = Plan("resampling_forward", (*planner.forward_pass, *arguments))
    return planner.either(forward, "resampling_backward", *arguments)
