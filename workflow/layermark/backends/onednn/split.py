"""Split: a reorder for each part, and oneDNN's concat for the way back."""

from layermark.backends.onednn._parts import cut, join
from layermark.backends.onednn._plan import Plan, Steps
from layermark.backends.onednn._planner import WORTH_TRYING, Planner
from layermark.layers.split import Split


def tags(layer: Split) -> tuple[str, ...]:
    return WORTH_TRYING


def plan(layer: Split, planner: Planner) -> Plan | Steps:
    return join(layer, planner) if planner.mode.is_backward else cut(layer, planner)
