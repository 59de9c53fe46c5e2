"""Bypass: a copy into a tensor that exists already."""

from layermark.backends.torch._operation import COPY, Operation, Setting
from layermark.layers.bypass import Bypass


def operation(layer: Bypass, setting: Setting) -> Operation:
    return COPY
