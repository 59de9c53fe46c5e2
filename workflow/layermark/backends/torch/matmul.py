"""Matmul."""

import torch
from torch import Tensor

from layermark.backends.torch._operation import CallSetting, Operation, TensorForm
from layermark.backends.torch._packed import packed_product
from layermark.core.errors import Unsupported
from layermark.layers.matmul import Matmul


def operation(layer: Matmul, setting: CallSetting) -> Operation:
    if layer.weights != "same":
        return _with_stored_weights(layer, setting)
    name, batch = ("mm", ()) if layer.n * layer.c == 1 else ("bmm", (layer.n * layer.c,))
    multiply = getattr(torch, name)

    def call(x: Tensor, w: Tensor) -> Tensor:
        return multiply(x.mT if layer.transpose_a else x, w.mT if layer.transpose_b else w)

    shapes = {"x": layer.input_shape, "w": layer.weights_shape, "y": layer.output_shape}
    forms = {tensor: TensorForm((*batch, *shape[2:])) for tensor, shape in shapes.items()}
    return Operation(name, call, ("x", "w"), forms=forms)


def _with_stored_weights(layer: Matmul, setting: CallSetting) -> Operation:
    if layer.n * layer.c > 1 or layer.transpose_a:
        raise Unsupported("PyTorch's weight-only products have no batch, and no transpose_a")
    matrices = (setting.inputs[name][0, 0] for name in ("w", "w_scale"))
    w, scales = (each if layer.transpose_b else each.T for each in matrices)
    name, multiply, flags = packed_product(layer.weights, w, scales, layer.h, setting)
    forms = {"x": TensorForm(layer.input_shape[2:]), "y": TensorForm(layer.output_shape[2:])}
    return Operation(name, multiply, forms=forms, flags=flags)
