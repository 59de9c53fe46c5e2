"""Convolution. The weights' layout is always oneDNN's choice: fixing it invites slow kernels."""

from dataclasses import replace

from layermark.backends.onednn._int8 import quantised, types
from layermark.backends.onednn._plan import Plan
from layermark.backends.onednn._planner import LIBRARY_CHOOSES, Planner, padding
from layermark.backends.onednn.activation import unary
from layermark.core.tensors import Array
from layermark.layers.convolution import Convolution


def tags(layer: Convolution) -> tuple[str, ...]:
    return LIBRARY_CHOOSES


def plan(layer: Convolution, planner: Planner) -> Plan:
    groups = layer.groups
    per_group = (layer.num_output // groups, layer.c // groups, *layer.window)

    def by_group(weights: Array) -> Array:
        """oneDNN only correlates, and wants outputs before inputs when transposed too."""
        grouped = layer.as_correlation(weights.reshape(groups, -1, *weights.shape[1:]))
        return grouped.swapaxes(1, 2) if layer.is_transposed else grouped

    family = "deconvolution" if layer.is_transposed else "convolution"
    x_type, b_type, y_type = types(layer, planner)
    tensors = (
        planner.memory(layer.input_shape, dtype=x_type),
        planner.memory((groups, *per_group) if groups > 1 else per_group, "any"),
        planner.memory((layer.num_output,), "plain", b_type) if layer.bias else None,
        planner.memory(layer.output_shape, dtype=y_type),
    )
    dilations, before, after = padding(layer.axes)
    if layer.is_transposed:
        after = [a - b for a, b in zip(after, layer.along_axes("output_pad"), strict=True)]
    geometry = ([axis.stride for axis in layer.axes], dilations, before, after)
    plain = planner.weighted(family, tensors, [f"dnnl_{family}_direct"], geometry, by_group)
    if planner.case.precision.is_quantised:
        return quantised(layer, planner, plain, 0b11 if groups > 1 else 0b1)
    fused = unary(layer.activation) if layer.activation else None
    return replace(plain, then=[fused]) if fused else plain
