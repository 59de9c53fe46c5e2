"""Concat: oneDNN's concat, and reorders for the way back."""

from layermark.backends.onednn._parts import cut, join
from layermark.backends.onednn._plan import Plan, Steps
from layermark.backends.onednn._planner import WORTH_TRYING, Planner
from layermark.layers.concat import Concat


def tags(layer: Concat) -> tuple[str, ...]:
    return WORTH_TRYING


def plan(layer: Concat, planner: Planner) -> Plan | Steps:
    return cut(layer, planner) if planner.mode.is_backward else join(layer, planner)
