"""Attention. PyTorch chooses the kernel."""

from collections.abc import Callable
from functools import cache, partial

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

    @cache  # the first call is not timed, and a model builds one mask for all its layers
    def mask(device: torch.device, dtype: torch.dtype) -> Tensor | None:
        offsets = layer.score_offsets(setting.inputs, keys)
        return None if offsets is None else torch.from_numpy(offsets).to(device, dtype)

    def call(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        if keys.start:  # views, which leave out the keys that lie before every window
            k, v = k[:, :, keys], v[:, :, keys]
        return attend(q, k, v, attn_mask=mask(q.device, q.dtype))

    return call
