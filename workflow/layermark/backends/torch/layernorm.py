"""Layer normalisation and RMS normalisation."""

import torch
from torch import Tensor

from layermark.backends.torch._operation import CallSetting, Operation, TensorForm
from layermark.layers.layernorm import LayerNorm


def operation(layer: LayerNorm, setting: CallSetting) -> Operation:
    name = "layer_norm" if layer.is_centred else "rms_norm"
    normalise, rows = getattr(torch, name), TensorForm.rows(layer.input_shape, setting.layout)
    row, epsilon = rows.shape[1:], layer.epsilon

    def call(x: Tensor, *parameters: Tensor) -> Tensor:
        return normalise(x, row, *parameters, epsilon)

    forms = {"x": rows, "y": rows} | dict.fromkeys(layer.parameters, TensorForm(row, rows.order))
    return Operation(name, call, ("x", *layer.parameters), forms=forms)
