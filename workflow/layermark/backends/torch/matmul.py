"""Matmul."""

import torch
from torch import Tensor

from layermark.backends.torch._operation import CallSetting, Operation, TensorForm
from layermark.layers.matmul import Matmul


def operation(layer: Matmul, setting: CallSetting) -> Operation:
    name, batch = ("mm", ()) if layer.n * layer.c == 1 else ("bmm", (layer.n * layer.c,))
    multiply = getattr(torch, name)

    def call(x: Tensor, w: Tensor) -> Tensor:
        return multiply(x.mT if layer.transpose_a else x, w.mT if layer.transpose_b else w)

    shapes = {"x": layer.input_shape, "w": layer.weights_shape, "y": layer.output_shape}
    forms = {tensor: TensorForm((*batch, *shape[2:])) for tensor, shape in shapes.items()}
    return Operation(name, call, ("x", "w"), forms=forms)
