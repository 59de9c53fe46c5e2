"""Reduce."""

from functools import partial

import torch
from torch import Tensor

from layermark.backends.torch._operation import CallSetting, Operation
from layermark.layers.reduce import Reduce

_RENAMED = {"max": "amax", "min": "amin"}


def operation(layer: Reduce, setting: CallSetting) -> Operation:
    axes, shape = layer.reduced_axes, layer.output_shape
    last = tuple(range(-len(axes), 0))

    def product(x: Tensor) -> Tensor:
        """`prod` takes one axis."""
        return x.movedim(axes, last).flatten(last[0]).prod(-1).view(shape)

    match name := _RENAMED.get(layer.reduce_mode, layer.reduce_mode):
        case "prod":
            return Operation(name, product)
        case "abs_sum":
            return Operation("vector_norm", lambda x: torch.linalg.vector_norm(x, 1, axes, True))
        case "square_sum":
            return Operation("square+sum", lambda x: x.square().sum(axes, True))
    return Operation(name, partial(getattr(torch, name), dim=axes, keepdim=True))
