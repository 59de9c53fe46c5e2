"""Instance normalisation."""

from torch import Tensor
from torch.nn.functional import instance_norm

from layermark.backends.torch._operation import FLAT, CallSetting, Operation
from layermark.layers.instancenorm import InstanceNorm


def operation(layer: InstanceNorm, setting: CallSetting) -> Operation:
    def call(x: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
        return instance_norm(x, weight=scale, bias=shift, eps=layer.epsilon)

    forms = dict.fromkeys(layer.parameters, FLAT)
    return Operation("instance_norm", call, ("x", *layer.parameters), forms=forms)
