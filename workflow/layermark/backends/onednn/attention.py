"""Attention: the graph API's fused kernel, or matmuls and a softmax with the scores stored."""

from dataclasses import replace

import numpy as np

from layermark.backends.onednn._graph import GraphPlan, GraphTensor, Node
from layermark.backends.onednn._memory import View
from layermark.backends.onednn._plan import Binary, Plan, Steps, Unary
from layermark.backends.onednn._planner import Planner
from layermark.core.axes import Mode
from layermark.core.tensors import Array, Shape
from layermark.layers.attention import Attention


def plan(layer: Attention, planner: Planner) -> list[Plan | Steps]:
    # Keys that no query sees are not stored, as in a rolling cache, unless they need a gradient.
    keys = slice(0, layer.kv_length) if planner.mode.is_backward else layer.seen_keys
    offsets = layer.score_offsets(planner.inputs, keys)
    unfused = _unfused(layer, planner, keys, offsets)
    # Without execute_v2, the fused kernel would allocate its workspace inside the timed call.
    if planner.mode is Mode.INFERENCE and planner.library.has("execute_v2"):
        return [_fused(layer, planner, keys, offsets), unfused]
    return [unfused]


def _only(keys: slice) -> dict[str, View]:
    return dict.fromkeys(("k", "v"), lambda array: array[:, :, keys])


def _fused(layer: Attention, planner: Planner, keys: slice, offsets: Array | None) -> Plan:
    """The operations that oneDNN recognises as its SDPA pattern."""
    stored, f32 = planner.case.precision.dtype, np.dtype(np.float32)
    outer, sharing = (layer.n, layer.kv_heads), layer.heads // layer.kv_heads
    # In a decoding step the heads that share keys are one matrix, so the cache is read once.
    rows = (1, sharing) if layer.query_length == 1 else (sharing, layer.query_length)
    length = keys.stop - keys.start
    q = GraphTensor("x", (*outer, *rows, layer.head_size), stored)
    k = GraphTensor("k", (*outer, 1, length, layer.head_size), stored)
    v = GraphTensor("v", (*outer, 1, length, layer.v_head_size), stored)
    y = GraphTensor("y", (*outer, *rows, layer.v_head_size), stored)
    products, scaled, masked = (
        GraphTensor(name, (*outer, *rows, length), f32) for name in ("products", "scaled", "masked")
    )
    shares = GraphTensor("shares", products.shape, stored)
    constants = {"scale": np.array([layer.scale], f32)}
    nodes = [
        Node("matmul", (q, k), products, {"transpose_b": True}),
        Node("multiply", (products, GraphTensor("scale", (1,), f32)), scaled),
    ]
    if offsets is not None:
        constants["offsets"] = offsets[:, None]
        addend = GraphTensor("offsets", constants["offsets"].shape, f32)
        nodes.append(Node("add", (scaled, addend), masked))
    nodes += [Node("softmax", (nodes[-1].output,), shares, {"axis": -1})]
    nodes += [Node("matmul", (shares, v), y)]
    return GraphPlan("sdpa", tuple(nodes), views=_only(keys), constants=constants)


def _unfused(layer: Attention, planner: Planner, keys: slice, offsets: Array | None) -> Steps:
    # The heads that share their keys are one taller matrix of queries.
    queries, length = layer.group_queries, keys.stop - keys.start
    matrices: dict[str, Shape] = {
        **dict.fromkeys(("x", "dx"), (queries, layer.head_size)),
        **dict.fromkeys(("y", "dy"), (queries, layer.v_head_size)),
        **dict.fromkeys(("k", "dk"), (length, layer.head_size)),
        **dict.fromkeys(("v", "dv"), (length, layer.v_head_size)),
        **dict.fromkeys(("shares", "dshares"), (queries, length)),
    }
    # oneDNN 3.2's tuned matmul adds a mask only if it has four axes and lacks just the second.
    samples = layer.n if layer.mask else 1
    batch = (samples, layer.n * layer.kv_heads // samples)

    def matrix(name: str) -> int:
        """A closing ' transposes it."""
        shape = matrices[name.rstrip("'")]
        if name.endswith("'"):
            return planner.memory((*batch, *reversed(shape)), "abdc")
        return planner.memory((*batch, *shape), "plain")

    def product(result: str, left: str, right: str, *then: Unary | Binary) -> Plan:
        arguments = (planner.engine, matrix(left), matrix(right), None, matrix(result))
        names = {"SRC": left.rstrip("'"), "WEIGHTS": right.rstrip("'"), "DST": result}
        return Plan("matmul", arguments, names=names, views=_only(keys), then=then)

    scaled, scores = Unary("linear", layer.scale), matrix("shares")
    scoring = product("shares", "x", "k'", scaled)
    if offsets is not None:
        offsets = np.tile(offsets, (1, 1, layer.heads // layer.kv_heads, 1))
        masked = Binary("add", "offsets", planner.memory(offsets.shape, "plain", offsets.dtype))
        scoring = replace(scoring, then=[scaled, masked]).given(offsets=offsets)
    # Softmax works in place, in both passes.
    kind, in_place = "dnnl_softmax_accurate", {"SRC": "shares", "DST": "shares"}
    softmax = Plan(
        "softmax_forward", (*planner.forward_pass, kind, scores, scores, 3), names=in_place
    )
    tensors = {*planner.case.inputs, *planner.case.outputs, "shares"} - {"mask"}
    stored = {name: matrix(name) for name in tensors}
    if not planner.mode.is_backward:
        return Steps([scoring, softmax, product("y", "shares", "v")], stored)
    in_place = {"DST": "shares", "DIFF_DST": "dshares", "DIFF_SRC": "dshares"}
    arguments = (planner.engine, kind, scores, scores, scores, 3)
    gradients = [
        product("dv", "shares'", "dy"),
        product("dshares", "dy", "v'"),
        Plan("softmax_backward", arguments, softmax, in_place),
        product("dx", "dshares", "k", scaled),
        product("dk", "dshares'", "x", scaled),
    ]
    return Steps(gradients, stored | {"dshares": scores}, beforehand=[scoring, softmax])
