"""Activation: PyTorch's own function where it has one."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from layermark.backends.torch._operation import CallSetting, Operation
from layermark.layers.activation import Activation

_RENAMED = {"soft_relu": "softplus"}


def operation(layer: Activation, setting: CallSetting) -> Operation:
    return Operation(*function_of(layer))


def function_of(layer: Activation) -> tuple[str, Callable[[Tensor], Tensor]]:
    coef, offset = layer.coefficient, layer.offset
    match name := _RENAMED.get(layer.activation_mode, layer.activation_mode):
        case "clipped_relu":
            return "hardtanh", lambda x: functional.hardtanh(x, 0.0, coef)
        case "relu1":
            return "hardtanh", functional.hardtanh
        case "threshold_relu":
            return "threshold", lambda x: torch.threshold(x, coef, 0.0)
        case "gelu_tanh":
            return "gelu", lambda x: functional.gelu(x, approximate="tanh")
        case "hardsigmoid" if layer.coef:  # PyTorch's own has the default slope only
            return "mul+add_+clamp", lambda x: (x * coef).add_(0.5).clamp(0, 1)
        case "linear" if offset:
            return "mul+add_", lambda x: (x * coef).add_(offset)
        case "linear":
            return "mul", lambda x: x * coef
        case "pow":
            return name, lambda x: torch.pow(x, coef)
        case "elu" | "leaky_relu":
            function = getattr(functional, name)
            return name, lambda x: function(x, coef)
        case "softplus" | "softsign" | "hardsigmoid" | "hardswish" | "gelu" | "silu":
            return name, getattr(functional, name)
    return name, getattr(torch, name)
