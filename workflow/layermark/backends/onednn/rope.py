"""Rotary embedding: reorders swap the members of each pair, and two binaries multiply and add."""

from dataclasses import replace

import numpy as np

from layermark.backends.onednn._plan import Binary, Plan, Steps
from layermark.backends.onednn._planner import Planner
from layermark.layers.rope import Rope


def plan(layer: Rope, planner: Planner) -> Steps:
    (source, result), (first, second) = planner.ends, layer.pairs
    rows, size = layer.tokens * layer.heads, layer.head_size
    members = planner.strided((rows, layer.rotary_size // 2), (size, first.step))

    def move(origin: slice, target: slice) -> Plan:
        offsets = {"SRC": origin.start * planner.itemsize, "DST": target.start * planner.itemsize}
        copy = replace(planner.reorder((source, members), ("swapped", members)), offsets=offsets)
        return copy.given(swapped=np.zeros(layer.input_shape, planner.case.precision.dtype))

    straight, crossed = layer.factors(planner.mode, planner.inputs)
    data, table = planner.memory(layer.input_shape), planner.memory(straight.shape)
    across = planner.chain("swapped", "swapped", Binary("mul", "crossed", table))
    summed = planner.chain(
        result, source, Binary("mul", "straight", table), Binary("add", "swapped", data)
    )
    steps = [move(first, second), move(second, first)]
    steps += [across.given(crossed=crossed), summed.given(straight=straight)]
    return Steps(steps, dict.fromkeys((source, "swapped"), data))
