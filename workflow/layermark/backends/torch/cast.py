"""Cast. Quantising is the chain of operators that PyTorch's own quantisation runs eagerly."""

import torch
from torch import Tensor

from layermark.backends.torch._operation import CallSetting, Operation
from layermark.layers._copies import format_of
from layermark.layers.cast import STEP, Cast


def operation(layer: Cast, setting: CallSetting) -> Operation:
    stored = format_of(layer.to_type) or setting.precision.data_format
    target, zero = getattr(torch, stored.dtype.name), layer.zero_point
    if not layer.scaled:
        return Operation("to", lambda x: x.to(target))
    if not layer.quantises:
        return Operation("to+sub_+mul_", lambda x: x.float().sub_(zero).mul_(STEP).to(target))
    limits = layer.limits

    def quantise(x: Tensor) -> Tensor:
        return x.float().div(STEP).round_().add_(zero).clamp_(*limits).to(target)

    return Operation("div+round_+add_+clamp_+to", quantise)
