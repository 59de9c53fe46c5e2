"""Eltwise, two operands at a time."""

from functools import reduce

import torch

from layermark.backends.torch._operation import CallSetting, Operation
from layermark.layers.eltwise import Eltwise

_NAMES = {"sum": "add", "prod": "mul", "max": "maximum", "sub": "sub", "div": "div"}


def operation(layer: Eltwise, setting: CallSetting) -> Operation:
    combine = getattr(torch, name := _NAMES[layer.eltwise_mode])
    return Operation(name, lambda *operands: reduce(combine, operands), layer.operands)
