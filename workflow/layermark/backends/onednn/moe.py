"""Mixture of experts: three matmuls for each expert, on rows that a concat has gathered.

oneDNN has no top-k, so the experts and their shares are worked out before the timed call.
"""

from dataclasses import replace

import numpy as np

from layermark.backends.onednn import activation
from layermark.backends.onednn._decompression import decompressing
from layermark.backends.onednn._plan import Binary, Plan, Steps, Unary
from layermark.backends.onednn._planner import Planner
from layermark.backends.onednn._rows import gathering
from layermark.layers.moe import Moe


def plan(layer: Moe, planner: Planner) -> Steps:
    shares = layer.shares(np, planner.inputs["scores"].astype(np.float32))
    experts, tokens = np.nonzero(shares.T)  # each pair of an expert and a token, by expert
    width, function = layer.hidden_size, activation.unary(layer.gate)
    assert function
    stored = dict.fromkeys(("x", "y"), planner.memory(layer.input_shape))
    stored |= dict.fromkeys(("sorted", "results"), planner.memory((len(tokens), width), "plain"))
    tallest = (int(np.bincount(experts).max()), layer.intermediate_size)
    stored |= dict.fromkeys(("gate", "hidden"), planner.memory(tallest, "plain"))
    steps = gathering(planner, "x", tokens.tolist(), width, "sorted")
    for expert in range(layer.active_experts):
        (rows,) = np.nonzero(experts == expert)
        offset = int(rows[0]) * width * planner.itemsize
        gates = planner.memory((len(rows), layer.intermediate_size), "plain")
        for name, source, result, offsets, then in (
            ("w_gate", "sorted", "gate", {"SRC": offset}, [function]),
            ("w_up", "sorted", "hidden", {"SRC": offset}, [Binary("mul", "gate", gates)]),
            ("w_down", "hidden", "results", {"DST": offset}, list[Unary]()),
        ):
            own = _product(layer, planner, name, expert, len(rows))
            names = {**own.timed[0].names, "SRC": source, "DST": result}
            steps.append(replace(own.timed[0], names=names, offsets=offsets, then=then))
            stored |= own.stored
    # Back in the order of the tokens, each token's row of shares multiplies its results.
    by_token = np.argsort(tokens, kind="stable")
    steps += gathering(planner, "results", by_token.tolist(), width, "sorted")
    chosen = shares[tokens, experts][by_token].astype(planner.case.precision.dtype)
    shapes = ((1, layer.top_k), (layer.top_k, width), (1, width))
    left, right, y = (planner.memory((layer.tokens, *shape), "plain") for shape in shapes)
    names = {"SRC": "shares", "WEIGHTS": "sorted"}
    summed = Plan("matmul", (planner.engine, left, right, None, y), names=names)
    return Steps([*steps, summed.given(shares=chosen)], stored, flags=("known_indices",))


def _product(layer: Moe, planner: Planner, name: str, expert: int, rows: int) -> Steps:
    """The expert's weights are packed beforehand, as a fully connected layer's are."""
    weights, own_name = planner.inputs[name][expert].T, f"{name} {expert}"
    x, y = (planner.memory((rows, size), "plain") for size in weights.shape)
    if layer.weights != "same":
        scales = planner.inputs[f"{name}_scale"][expert].T
        return decompressing(planner, layer.weights, weights, scales, (x, None, y), own_name)
    arguments = (planner.engine, x, planner.memory(weights.shape, "any"), None, y)
    product = Plan("matmul", arguments, names={"WEIGHTS": own_name})
    return Steps([product.given(**{own_name: weights})])
