"""Rotary embedding. PyTorch has no call for it, so this is what eager models write."""

import torch
from torch import Tensor

from layermark.backends.torch._operation import CallSetting, Operation
from layermark.layers.rope import Rope


def operation(layer: Rope, setting: CallSetting) -> Operation:
    (first, second), size = layer.pairs, layer.rotary_size
    is_interleaved, is_partial = layer.rope_mode == "interleaved", size < layer.head_size

    def call(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        a, b = x[..., first], x[..., second]
        parts = [a * cos - b * sin, b * cos + a * sin]
        if is_interleaved:
            parts = [torch.stack(parts, -1).flatten(-2)]
        if is_partial:
            parts.append(x[..., size:])
        return torch.cat(parts, -1) if len(parts) > 1 else parts[0]

    takes = ("x", "cos", "sin")
    return Operation("mul+add+cat", call, takes, constants=takes[1:])
