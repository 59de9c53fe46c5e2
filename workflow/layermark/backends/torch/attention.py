"""Attention. PyTorch chooses the kernel."""

from functools import partial

from torch.nn.functional import scaled_dot_product_attention

from layermark.backends.torch._operation import CallSetting, Operation
from layermark.layers.attention import Attention


def operation(layer: Attention, setting: CallSetting) -> Operation:
    is_grouped = layer.kv_heads != layer.c
    call = partial(scaled_dot_product_attention, is_causal=layer.causal, enable_gqa=is_grouped)
    return Operation("scaled_dot_product_attention", call, ("x", "k", "v"))
