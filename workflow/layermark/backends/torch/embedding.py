"""Embedding."""

from torch.nn.functional import embedding

from layermark.backends.torch._operation import FLAT, CallSetting, Operation, TensorForm
from layermark.backends.torch.gather import check_repeats
from layermark.layers.embedding import Embedding


def operation(layer: Embedding, setting: CallSetting) -> Operation:
    check_repeats(layer.repeats, setting)
    forms = {"x": FLAT, "y": TensorForm(layer.output_shape[:2])}
    return Operation("embedding", embedding, ("x", "w"), forms=forms, constants=("x",))
