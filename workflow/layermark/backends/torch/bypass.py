"""Bypass: a copy into a tensor that exists already."""

from layermark.backends.torch._operation import COPY, CallSetting, Operation
from layermark.layers.bypass import Bypass


def operation(layer: Bypass, setting: CallSetting) -> Operation:
    return COPY
