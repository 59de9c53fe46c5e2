"""Dropout as a product with a given mask: only oneDNN's reference kernels can draw one."""

from layermark.backends.onednn._plan import Binary, Plan, Unary
from layermark.backends.onednn._planner import ALL_ALIKE, Planner
from layermark.core.axes import Mode
from layermark.layers.dropout import Dropout


def tags(layer: Dropout) -> tuple[str, ...]:
    return ALL_ALIKE


def plan(layer: Dropout, planner: Planner) -> Plan:
    if planner.mode is Mode.INFERENCE:
        return planner.copy()
    source, result = planner.ends
    masked = Binary("mul", "mask", planner.memory(layer.input_shape, dtype=bool))
    return planner.chain(result, source, masked, Unary("linear", 1 / layer.keep_rate))
