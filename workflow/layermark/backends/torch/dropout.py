"""Dropout, with a mask that PyTorch draws."""

import torch

from layermark.backends.torch._operation import COPY, CallSetting, Operation
from layermark.core.axes import Mode
from layermark.layers.dropout import Dropout


def operation(layer: Dropout, setting: CallSetting) -> Operation:
    if setting.mode is Mode.INFERENCE:
        return COPY
    torch.manual_seed(layer.random_seed)
    probability = layer.dropout_probability
    return Operation("dropout", lambda x: torch.dropout(x, probability, True), draws_mask=True)
