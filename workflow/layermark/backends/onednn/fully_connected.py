"""Fully connected: oneDNN's inner product."""

from layermark.backends.onednn._plan import Plan
from layermark.backends.onednn._planner import LIBRARY_CHOOSES, Planner
from layermark.layers.fully_connected import FullyConnected


def tags(layer: FullyConnected) -> tuple[str, ...]:
    return LIBRARY_CHOOSES


def plan(layer: FullyConnected, planner: Planner) -> Plan:
    is_flat = layer.features == layer.c
    tensors = (
        planner.rows(layer.input_shape) if is_flat else planner.memory(layer.input_shape),
        planner.memory(layer.weights_shape[: 2 if is_flat else None], "any"),
        planner.memory((layer.num_output,), "plain") if layer.bias else None,
        planner.rows(layer.output_shape),
    )
    return planner.weighted("inner_product", tensors)
