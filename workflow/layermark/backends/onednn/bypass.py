"""Bypass: a reorder between equal layouts, which is a copy on all threads."""

from layermark.backends.onednn._plan import Plan
from layermark.backends.onednn._planner import ALL_ALIKE, Planner
from layermark.layers.bypass import Bypass


def tags(layer: Bypass) -> tuple[str, ...]:
    return ALL_ALIKE


def plan(layer: Bypass, planner: Planner) -> Plan:
    return planner.copy()
