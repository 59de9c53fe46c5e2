"""Cast: a reorder between two types, with the integer side's scale and zero point."""

from dataclasses import replace

import numpy as np

from layermark.backends.onednn._plan import Plan, Quantizer
from layermark.backends.onednn._planner import ALL_ALIKE, Planner
from layermark.layers.cast import STEP, Cast


def tags(layer: Cast) -> tuple[str, ...]:
    return ALL_ALIKE


def plan(layer: Cast, planner: Planner) -> Plan:
    case = planner.case
    source, target = (
        (name, planner.memory(spec.shape, dtype=spec.dtype(case.precision)))
        for name, spec in (case.inputs | case.outputs).items()
    )
    reorder = planner.reorder(source, target)
    if not layer.scaled:
        return reorder
    constants = {"scales": np.array([STEP], np.float32)}
    if layer.zero_point:
        constants["zero_points"] = np.array([layer.zero_point], np.int32)
    role = "DST" if layer.quantises else "SRC"
    quantizers = [
        Quantizer(kind, role, kind, planner.memory((1,), "plain", value.dtype))
        for kind, value in constants.items()
    ]
    return replace(reorder, quantizers=quantizers, constants=constants)
