"""Transpose. `permute` gives a view, which is copied."""

from layermark.backends.torch._operation import CallSetting, Operation
from layermark.layers.transpose import Transpose


def operation(layer: Transpose, setting: CallSetting) -> Operation:
    axes = layer.axes
    return Operation("permute", lambda x: x.permute(axes))
