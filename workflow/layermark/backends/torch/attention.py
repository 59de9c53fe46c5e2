"""Attention. PyTorch chooses the kernel."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from layermark.backends.torch._operation import CallSetting, Operation
from layermark.layers.attention import Attention


def operation(layer: Attention, setting: CallSetting) -> Operation:
    attend = partial(scaled_dot_product_attention, enable_gqa=layer.kv_heads != layer.heads)
    return Operation(
        "scaled_dot_product_attention", _masked(attend, layer, setting), ("x", "k", "v")
    )


def _masked(
    attend: Callable[..., Tensor], layer: Attention, setting: CallSetting
) -> Callable[..., Tensor]:
    keys = slice(layer.seen_keys.start, layer.kv_length)
    if not (layer.mask or layer.window):
        if not layer.hides_any_of(keys):
            return attend
        if not layer.first_position:
            return partial(attend, is_causal=True)
        if setting.device in ("gpu", "xpu"):  # elsewhere it would build a mask in every call
            from torch.nn.attention.bias import causal_lower_right  # which is slow to import

            return partial(
                attend, attn_mask=causal_lower_right(layer.query_length, layer.kv_length)
            )

    # Built beforehand, as a model builds one mask for all its layers.
    offsets, dtype = layer.score_offsets(setting.inputs, keys), setting.precision.dtype
    if offsets is not None:
        mask = torch.from_numpy(offsets).to(setting.address, getattr(torch, dtype.name))
        attend = partial(attend, attn_mask=mask)
    if not keys.start:
        return attend
    # These views leave out the keys that lie before every query's window.
    return lambda q, k, v: attend(q, k[:, :, keys], v[:, :, keys])
