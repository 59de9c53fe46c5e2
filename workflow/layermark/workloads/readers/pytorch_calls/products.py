"""Convolutions, products of matrices, and attention."""

import math
from dataclasses import replace

from layermark.core.tensors import Shape
from layermark.layers._windows import Axis
from layermark.workloads.readers.draft import (
    LayerDraft,
    axis_keys,
    product_keys,
    tensor_keys,
    window_keys,
)
from layermark.workloads.readers.model_keys import attention_draft
from layermark.workloads.readers.pytorch_calls.call import Call, Operand, Readers


def _convolution(call: Call) -> LayerDraft:
    x, weights = (each.shape for each in call.factors)
    rank = len(x) - 2
    strides, pads, dilations, extras = (
        call.along_axes(name, rank, 0)
        for name in ("stride", "padding", "dilation", "output_padding")
    )
    axes = list(map(Axis, x[2:], weights[2:], strides, pads, pads, dilations))
    keys = tensor_keys(x) | axis_keys(axes) | window_keys(dilation=dilations)
    keys |= {"num_output": call.result.shape[1], "groups": call.get("groups")}
    if call.get("transposed"):
        keys |= {"conv_mode": "transpose"} | window_keys(output_pad=extras)
    return LayerDraft("convolution", keys | {"bias": call.get("bias") is not None})


def _fully_connected(x: Shape, y: Shape, has_bias: bool) -> LayerDraft:
    rows = math.prod(x[:-1])
    keys = {"n": rows, "c": x[-1], "num_output": math.prod(y) // rows, "bias": has_bias}
    return LayerDraft("fully_connected", keys)


def _linear(call: Call) -> LayerDraft:
    return _fully_connected(call.x.shape, call.result.shape, call.get("bias") is not None)


def _product(call: Call) -> LayerDraft:
    """Fully connected if one matrix of weights meets every row, and else a matmul."""
    left, right = call.factors
    has_addend = len(call.operands) > 2 and call.get("beta") != 0
    if len(right.shape) == 2 and not right.follows_input:
        has_bias = has_addend and call.x.size == right.shape[1]
        draft = _fully_connected(left.shape, call.result.shape, has_bias)
    else:
        keys = product_keys(left.shape, right.shape, _is_transposed(left), _is_transposed(right))
        draft, has_bias = LayerDraft("matmul", keys), False
    return replace(draft, left_out=[f"addend of {call.name}"] * (has_addend and not has_bias))


def _is_transposed(matrices: Operand) -> bool:
    return min(matrices.shape[-2:]) > 1 and matrices.strides[-1] > matrices.strides[-2]


def _attention(call: Call) -> LayerDraft:
    q, k, v = (_by_heads(each.shape) for each in call.operands[:3])
    draft = attention_draft(q, k, v, bool(call.get("is_causal")), bool(call.get("attn_mask")))
    return replace(draft, left_out=["dropout of attention"] * bool(call.get("dropout_p")))


def _by_heads(shape: Shape) -> Shape:
    """With three axes, the heads are a part of the batch."""
    return (math.prod(shape[:1][: len(shape) - 2]), math.prod(shape[1:-2]), *shape[-2:])


READERS: Readers = {
    "convolution": _convolution,
    "linear": _linear,
    **dict.fromkeys(("mm", "addmm", "bmm", "baddbmm"), _product),
    "scaled_dot_product_attention": _attention,
}
