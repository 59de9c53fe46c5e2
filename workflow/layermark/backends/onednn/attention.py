"""Attention from matmuls and a softmax. oneDNN's fused form belongs to its graph API."""

import numpy as np

from layermark.backends.onednn._plan import Binary, Plan, Steps, Unary
from layermark.backends.onednn._planner import Planner
from layermark.layers.attention import Attention


def plan(layer: Attention, planner: Planner) -> Steps:
    # The heads that share their keys are one taller matrix of queries.
    groups, queries = layer.n * layer.kv_heads, layer.h * layer.c // layer.kv_heads
    matrices = {
        **dict.fromkeys(("x", "y", "dx", "dy"), (queries, layer.w)),
        **dict.fromkeys(("k", "v", "dk", "dv"), (layer.kv_length, layer.w)),
        **dict.fromkeys(("shares", "dshares"), (queries, layer.kv_length)),
    }

    def matrix(name: str) -> int:
        """A closing ' transposes it."""
        shape = matrices[name.rstrip("'")]
        if name.endswith("'"):
            return planner.memory((groups, *reversed(shape)), "acb")
        return planner.memory((groups, *shape), "abc")

    def product(result: str, left: str, right: str, *then: Unary | Binary) -> Plan:
        arguments = (planner.engine, matrix(left), matrix(right), None, matrix(result))
        names = {"SRC": left.rstrip("'"), "WEIGHTS": right.rstrip("'"), "DST": result}
        return Plan("matmul", arguments, names=names, then=then)

    scaled, scores = Unary("linear", layer.scale), matrix("shares")
    scoring = product("shares", "x", "k'", scaled)
    if layer.causal:
        is_seen = np.arange(layer.kv_length) <= np.arange(queries).reshape(1, -1, 1) % layer.h
        mask = np.where(is_seen, 0, -np.inf).astype(np.float32)
        masked = Binary("add", "mask", planner.memory(mask.shape, "abc", mask.dtype))
        scoring = product("shares", "x", "k'", scaled, masked).given(mask=mask)
    # Softmax works in place, in both passes.
    kind, in_place = "dnnl_softmax_accurate", {"SRC": "shares", "DST": "shares"}
    softmax = Plan(
        "softmax_forward", (*planner.forward_pass, kind, scores, scores, 2), names=in_place
    )
    specs = planner.case.inputs | planner.case.outputs
    stored = {name: planner.memory(spec.shape) for name, spec in specs.items()} | {"shares": scores}
    if not planner.mode.is_backward:
        return Steps([scoring, softmax, product("y", "shares", "v")], stored)
    in_place = {"DST": "shares", "DIFF_DST": "dshares", "DIFF_SRC": "dshares"}
    arguments = (planner.engine, kind, scores, scores, scores, 2)
    gradients = [
        product("dv", "shares'", "dy"),
        product("dshares", "dy", "v'"),
        Plan("softmax_backward", arguments, softmax, in_place),
        product("dx", "dshares", "k", scaled),
        product("dk", "dshares'", "x", scaled),
    ]
    return Steps(gradients, stored | {"dshares": scores}, beforehand=[scoring, softmax])
