"""Softmax."""

import torch

from layermark.backends.torch._operation import CallSetting, Operation, TensorForm
from layermark.core.errors import Unsupported
from layermark.layers.softmax import Softmax


def operation(layer: Softmax, setting: CallSetting) -> Operation:
    if layer.softmax_algo == "fast":
        raise Unsupported("PyTorch always subtracts the maximum")
    shape = layer.input_shape
    form, axis = TensorForm.rows(shape, setting.layout), 1
    if layer.softmax_mode != "instance":  # as it lies in memory, or PyTorch would copy it first
        form = TensorForm(tuple(shape[at] for at in form.order), form.order)
        axis = form.order.index(*layer.summed_axes)
    function = getattr(torch, name := "log_softmax" if layer.softmax_algo == "log" else "softmax")
    return Operation(name, lambda x: function(x, axis), forms={"x": form, "y": form})
