"""Concat. Its gradients are views, which are copied."""

import torch

from layermark.backends.torch._operation import CallSetting, Operation
from layermark.layers.concat import Concat


def operation(layer: Concat, setting: CallSetting) -> Operation:
    axis = layer.axis_index
    return Operation("cat", lambda *parts: torch.cat(parts, axis), list(layer.named_parts("x")))
