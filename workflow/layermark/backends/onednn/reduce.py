"""Reduce: oneDNN's reduction."""

from functools import partial

import numpy as np

from layermark.backends.onednn._merged import with_merged_axes
from layermark.backends.onednn._plan import Plan, Steps, Unary
from layermark.backends.onednn._planner import WORTH_TRYING, Planner
from layermark.core.axes import Precision
from layermark.core.errors import Unsupported
from layermark.layers.reduce import Reduce

_REDUCTIONS = {
    **{name: name for name in ("sum", "mean", "max", "min")},
    **{"prod": "mul", "abs_sum": "sum", "square_sum": "sum"},
}
_TERMS = {"abs_sum": Unary("abs"), "square_sum": Unary("square")}


def tags(layer: Reduce) -> tuple[str, ...]:
    return WORTH_TRYING


def plan(layer: Reduce, planner: Planner) -> Plan | Steps:
    if layer.reduce_mode not in _REDUCTIONS:
        raise Unsupported(f"oneDNN has no {layer.reduce_mode}")
    if planner.mode.is_backward:
        raise Unsupported("oneDNN's reduction has no backward pass")
    if layer.terms == 1:
        raise Unsupported("oneDNN refuses a reduction whose axes all have a size of one")
    return with_merged_axes(planner, partial(_plan, layer))


def _plan(layer: Reduce, planner: Planner) -> Plan | Steps:
    def reduction(source: str, descriptor: int) -> Plan:
        kind, y = (
            f"dnnl_reduction_{_REDUCTIONS[layer.reduce_mode]}",
            planner.memory(layer.output_shape),
        )
        return Plan("reduction", (planner.engine, kind, descriptor, y, 0, 0), names={"SRC": source})

    x = planner.memory(layer.input_shape)
    if layer.reduce_mode not in _TERMS:
        return reduction("x", x)
    # oneDNN's own Lp norms have only a reference kernel, so the terms are stored, in f32.
    terms, steps = planner.memory(layer.input_shape, dtype=np.float32), []
    if planner.case.precision is not Precision.F32:
        steps.append(planner.reorder(("x", x), ("terms", terms)))
    kind, *alpha_beta = _TERMS[layer.reduce_mode].arguments
    arguments = (planner.engine, "dnnl_forward_inference", kind, terms, terms, *alpha_beta)
    names = {"SRC": "terms" if steps else "x", "DST": "terms"}
    steps += [Plan("eltwise_forward", arguments, names=names), reduction("terms", terms)]
    return Steps(steps, {"terms": terms})
