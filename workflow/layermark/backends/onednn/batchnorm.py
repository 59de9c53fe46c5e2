"""Batch normalisation. oneDNN leaves the running statistics to its caller."""

import numpy as np

from layermark.backends.onednn._plan import Plan
from layermark.backends.onednn._planner import (
    ROWS_ALIKE,
    WORTH_TRYING,
    Planner,
    normalisation_flags,
)
from layermark.core.axes import Mode
from layermark.core.errors import Unsupported
from layermark.layers.batchnorm import BatchNorm


def tags(layer: BatchNorm) -> tuple[str, ...]:
    return WORTH_TRYING if layer.is_spatial else ROWS_ALIKE


def plan(layer: BatchNorm, planner: Planner) -> Plan:
    if planner.mode.is_backward and not layer.save_intermediates:
        raise Unsupported("oneDNN's backward pass needs the statistics that forward saved")
    # As images of one element, oneDNN 3.2 would take the features of a batch one at a time.
    is_flat = layer.input_shape[2:] == layer.unit_image and not planner.pads(layer.c)
    if layer.is_spatial and not is_flat:
        data, views = planner.memory(layer.input_shape), {}
    else:
        data = planner.rows(layer.input_shape)
        views = planner.as_rows()
    flags = normalisation_flags("use_scale", "use_shift")
    names = {"VARIANCE": "inverse_std"}
    if planner.mode is Mode.INFERENCE:
        flags |= normalisation_flags("use_global_stats")
        names = {"MEAN": "running_mean", "VARIANCE": "running_variance"}
    forward = Plan(
        "batch_normalization_forward",
        (*planner.forward_pass, data, data, layer.epsilon, flags),
        names=names,
        views=views,
        finish={"inverse_std": lambda variance: 1 / np.sqrt(variance + layer.epsilon)},
    )
    backward = ("dnnl_backward", data, data, data, layer.epsilon, flags)
    return planner.either(forward, "batch_normalization_backward", *backward)
