"""Matmul. Both operands are data, so oneDNN may not repack the second one beforehand."""

from layermark.backends.onednn._plan import Plan
from layermark.backends.onednn._planner import Planner
from layermark.layers.matmul import Matmul


def plan(layer: Matmul, planner: Planner) -> Plan:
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
