"""Bypass: a reorder. Between equal layouts it is a copy on all threads."""

from layermark.backends.onednn._plan import Plan
from layermark.backends.onednn._planner import ALL_ALIKE, TAGS, WORTH_TRYING, Planner
from layermark.layers.bypass import Bypass


def tags(layer: Bypass) -> tuple[str, ...]:
    if not layer.source_layout:
        return ALL_ALIKE
    return tuple(tag for tag in WORTH_TRYING if tag != TAGS[layer.source_layout])[:1]


def plan(layer: Bypass, planner: Planner) -> Plan:
    return planner.copy(TAGS[layer.source_layout] if layer.source_layout else None)
