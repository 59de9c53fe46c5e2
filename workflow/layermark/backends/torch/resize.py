"""Resize. PyTorch's plain `nearest` does not go by the cells' centres."""

from functools import partial

from torch.nn.functional import interpolate

from layermark.backends.torch._operation import CallSetting, Operation
from layermark.layers.resize import Resize


def operation(layer: Resize, setting: CallSetting) -> Operation:
    linear = "trilinear" if layer.d else "bilinear"
    mode = "nearest-exact" if layer.resize_mode == "nearest" else linear
    return Operation("interpolate", partial(interpolate, size=layer.output_shape[2:], mode=mode))
