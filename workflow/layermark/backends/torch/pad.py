"""Pad. PyTorch has every mode but `symmetric`."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from layermark.backends.torch._operation import CallSetting, Operation, margins
from layermark.layers.pad import Pad


def operation(layer: Pad, setting: CallSetting) -> Operation:
    axes = layer.axes
    padding = margins([(axis.pad, axis.pad_end) for axis in axes])
    if layer.pad_mode != "symmetric":
        mode = "replicate" if layer.pad_mode == "edge" else layer.pad_mode
        return Operation("pad", lambda x: pad(x, padding, mode, layer.pad_value))

    def mirrored(x: Tensor) -> Tensor:
        for at, axis in enumerate(axes, 2):
            if axis.pad or axis.pad_end:
                first = x.narrow(at, 0, axis.pad)
                last = x.narrow(at, axis.size - axis.pad_end, axis.pad_end)
                x = torch.cat([first.flip(at), x, last.flip(at)], at)
        return x

    return Operation("flip+cat", mirrored)
