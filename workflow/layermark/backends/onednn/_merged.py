"""Describing tensors with as few axes as possible, for broadcasts and reductions.

oneDNN's tuned kernels know a few patterns of axes, such as one value for each channel, or a sum
over the last axes. The same bytes often fit such a pattern once neighbouring axes are merged.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

from layermark.backends.onednn._memory import BLOCKS
from layermark.backends.onednn._plan import Plan, Steps
from layermark.backends.onednn._planner import Planner
from layermark.core.axes import Layout
from layermark.core.tensors import Shape


@dataclass(frozen=True)
class _MergingPlanner(Planner):
    groups: list[list[int]]  # of the case's axes, in memory order

    def memory(self, shape: Shape, tag: str | None = None, dtype: Any = None) -> int:
        merged = tuple(math.prod(shape[axis] for axis in group) for group in self.groups)
        return super().memory(merged, "plain", dtype)


def with_merged_axes(planner: Planner, plan: Callable[[Planner], Plan | Steps]) -> Plan | Steps:
    """`plan`, made with the axes merged along which the same tensors have a size of one."""
    specs = planner.case.inputs | planner.case.outputs
    shapes = [spec.shape for spec in specs.values()]
    if planner.tag in BLOCKS or len(set(shapes)) == 1:
        return plan(planner)

    def is_one(axis: int) -> list[bool]:
        return [shape[axis] == 1 for shape in shapes]

    axes = [axis for axis in Layout(planner.tag).order(len(shapes[0])) if not all(is_one(axis))]
    groups = [list(group) for _, group in groupby(axes, is_one)]
    if len(groups) == 2 and not any(is_one(axes[0])):  # rows become the channels of one image
        groups.insert(0, [])
    planned = plan(_MergingPlanner(**vars(planner), groups=groups))
    steps = planned if isinstance(planned, Steps) else Steps([planned])
    stored = {name: planner.memory(spec.shape) for name, spec in specs.items()}
    return replace(steps, stored={**steps.stored, **stored})
