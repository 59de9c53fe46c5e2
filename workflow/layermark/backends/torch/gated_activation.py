"""Gated activation: the function and then a product, as eager models run it."""

from layermark.backends.torch._operation import CallSetting, Operation
from layermark.backends.torch.activation import function_of
from layermark.layers.gated_activation import GatedActivation


def operation(layer: GatedActivation, setting: CallSetting) -> Operation:
    name, function = function_of(layer.gate)
    return Operation(f"{name}+mul", lambda x, up: function(x) * up, ("x", "up"))
