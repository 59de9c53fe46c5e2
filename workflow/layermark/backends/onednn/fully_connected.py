"""Fully connected: oneDNN's inner product, wherever that can do it."""

import numpy as np

from layermark.backends.onednn import convolution
from layermark.backends.onednn._decompression import decompressing
from layermark.backends.onednn._int8 import quantised, types
from layermark.backends.onednn._plan import Plan, Steps
from layermark.backends.onednn._planner import LIBRARY_CHOOSES, Planner
from layermark.core.errors import Unsupported
from layermark.core.values import spell
from layermark.layers.convolution import Convolution
from layermark.layers.fully_connected import FullyConnected


def tags(layer: FullyConnected) -> tuple[str, ...]:
    return LIBRARY_CHOOSES


def plan(layer: FullyConnected, planner: Planner) -> Plan | Steps:
    if layer.weights != "same":
        return _with_stored_weights(layer, planner)
    if planner.pads(layer.c) or planner.pads(layer.num_output):
        return _as_convolution(layer, planner)
    if layer.zero_points != "none":
        return _as_matmul(layer, planner)
    x_type, b_type, y_type = types(layer, planner)
    is_flat = layer.features == layer.c
    tensors = (
        (planner.rows if is_flat else planner.memory)(layer.input_shape, dtype=x_type),
        planner.memory(layer.weights_shape[: 2 if is_flat else None], "any"),
        planner.memory((layer.num_output,), "plain", b_type) if layer.bias else None,
        planner.rows(layer.output_shape, y_type),
    )
    plain = planner.weighted("inner_product", tensors)
    return quantised(layer, planner, plain, 0b1) if planner.case.precision.is_quantised else plain


def _with_stored_weights(layer: FullyConnected, planner: Planner) -> Steps:
    if layer.features != layer.c and planner.tag not in ("nchw", "any"):
        raise Unsupported("the groups of weight-only formats follow an image in nchw")
    bias = planner.memory((1, layer.num_output), "plain") if layer.bias else None
    ends = planner.rows(layer.input_shape), bias, planner.rows(layer.output_shape)
    given = planner.inputs
    return decompressing(planner, layer.weights, given["w"].T, given["w_scale"].T, ends)


def _as_convolution(layer: FullyConnected, planner: Planner) -> Plan:
    """Of the primitives that multiply, it alone pads a block of channels."""
    kernel = {f"kernel_size_{axis}": spell(getattr(layer, axis)) for axis in layer.image_keys}
    return convolution.plan(Convolution.from_keys(layer.settings() | kernel), planner)


def _as_matmul(layer: FullyConnected, planner: Planner) -> Plan:
    """The inner product has no zero points."""
    x_type, b_type, y_type = types(layer, planner)
    tensors = (
        planner.rows(layer.input_shape, x_type),
        planner.memory((layer.features, layer.num_output), "any"),
        planner.memory((1, layer.num_output), "plain", b_type) if layer.bias else None,
        planner.rows(layer.output_shape, y_type),
    )
    as_row = planner.as_rows()["x"]
    views = {"x": as_row, "w": lambda weights: np.moveaxis(as_row(weights), 0, -1)}
    return quantised(layer, planner, Plan("matmul", (planner.engine, *tensors), views=views), 0b10)
