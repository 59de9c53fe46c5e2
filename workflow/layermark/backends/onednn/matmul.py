"""Matmul. The second operand is packed beforehand only if it is in a weight-only format."""

from dataclasses import replace

from layermark.backends.onednn._decompression import decompressing
from layermark.backends.onednn._plan import Plan, Steps
from layermark.backends.onednn._planner import Planner
from layermark.layers.matmul import Matmul


def plan(layer: Matmul, planner: Planner) -> Plan | Steps:
    if layer.weights != "same":
        return _with_stored_weights(layer, planner)
    product = layer.product(planner.mode)
    # Three axes, so that a network cannot take a transposed square for the image that it is handed.
    left, right, result = (
        planner.memory(each.batched_shape, "acb" if each.is_transposed else "abc")
        for each in product
    )
    return Plan(
        "matmul",
        (planner.engine, left, right, None, result),
        names={"SRC": product.left.name, "WEIGHTS": product.right.name, "DST": product.result.name},
        views={each.name: lambda a: a.swapaxes(2, 3) for each in product if each.is_transposed},
    )


def _with_stored_weights(layer: Matmul, planner: Planner) -> Steps:
    """A lone product has no batch axis, with which oneDNN has fewer kernels."""
    left, _, result = layer.product(planner.mode)
    batch = () if layer.n * layer.c == 1 else (layer.n * layer.c,)
    order = ("acb" if batch else "ba") if layer.transpose_a else "plain"
    x = planner.memory((*batch, *left.shape[2:]), order)
    y = planner.memory((*batch, *result.shape[2:]), "plain")
    given = (planner.inputs[name] for name in ("w", "w_scale"))
    matrices = (each.reshape(*batch, *each.shape[2:]) for each in given)
    weights, scales = (each.swapaxes(-1, -2) if layer.transpose_b else each for each in matrices)
    steps = decompressing(planner, layer.weights, weights, scales, (x, None, y))
    views = {"x": lambda a: a.swapaxes(2, 3)} if layer.transpose_a else {}
    return replace(steps, timed=[replace(steps.timed[0], views=views)])
