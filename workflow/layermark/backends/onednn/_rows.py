"""Copying chosen rows of a matrix. oneDNN has no gather, but it can concatenate the rows."""

from collections.abc import Sequence
from typing import Any

from layermark.backends.onednn._plan import Plan
from layermark.backends.onednn._planner import Planner, several_sources

_MOST_SOURCES = 512  # of one primitive, whose arguments oneDNN numbers within a range of 1,024


def gathering(
    planner: Planner, source: str, rows: Sequence[int], width: int, result: str, dtype: Any = None
) -> list[Plan]:
    """The positions are part of the plan, so the steps must have the flag `known_indices`."""
    row = planner.memory((1, width), "plain", dtype)
    row_bytes = planner.library.size(row)
    plans = []
    for start in range(0, len(rows), _MOST_SOURCES):
        own = rows[start : start + _MOST_SOURCES]
        joined, names = planner.memory((len(own), width), "plain", dtype), [source] * len(own)
        roles = several_sources(names)
        offsets = {role: at * row_bytes for role, at in zip(roles, own, strict=True)}
        plans.append(
            Plan(
                "concat",
                (planner.engine, joined, len(own), 0, [row] * len(own)),
                names=roles | {"DST": result},
                offsets=offsets | {"DST": start * row_bytes},
            )
        )
    return plans
