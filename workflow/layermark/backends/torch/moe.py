"""Mixture of experts: the tokens are sorted by expert, and each expert runs on its own rows."""

from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import linear

from layermark.backends.torch._operation import CallSetting, Operation, TensorForm
from layermark.backends.torch._packed import PackedProduct, packed_product
from layermark.backends.torch._tensors import from_numpy
from layermark.backends.torch.activation import function_of
from layermark.core.errors import Unsupported
from layermark.layers.moe import MATRICES, Moe


def operation(layer: Moe, setting: CallSetting) -> Operation:
    if layer.weights.startswith("fp8") and setting.device != "cpu":
        raise Unsupported("PyTorch's fp8 product would round an expert's hidden values to fp8")
    experts = [
        [_product(layer, setting, name, expert) for name in MATRICES]
        for expert in range(layer.active_experts)
    ]
    activate, top_k = function_of(layer.gate)[1], layer.top_k

    def call(x: Tensor, scores: Tensor) -> Tensor:
        best, chosen = scores.topk(top_k)
        shares, chosen = best.softmax(1), chosen.flatten()
        order, counts = chosen.argsort(), chosen.bincount().tolist()
        results = [
            down.multiply(activate(gate.multiply(rows)) * up.multiply(rows))
            for (gate, up, down), rows in zip(experts, x[order // top_k].split(counts), strict=True)
        ]
        by_token = torch.cat(results)[order.argsort()].view(len(x), top_k, -1)
        return (by_token * shares[..., None]).sum(1)

    rows, (name, _, flags) = TensorForm(layer.input_shape[:2]), experts[0][0]
    takes, forms = ("x", "scores"), {"x": rows, "y": rows}
    return Operation(f"topk+{name} by expert", call, takes, ("y",), forms, takes, flags=flags)


def _product(layer: Moe, setting: CallSetting, name: str, expert: int) -> PackedProduct:
    w = setting.inputs[name][expert]
    if layer.weights != "same":
        scales = setting.inputs[f"{name}_scale"][expert]
        return packed_product(layer.weights, w, scales, layer.tokens, setting)
    placed = from_numpy(w).to(setting.address, copy=True)
    return PackedProduct("linear", partial(linear, weight=placed))
