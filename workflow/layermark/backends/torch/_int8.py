"""int8, by the operators that PyTorch's own quantisation compiles a model to on a CPU."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from layermark.backends.torch._operation import CallSetting, Operation, TensorForm
from layermark.core.errors import Unsupported
from layermark.layers._quantised import SIX
from layermark.layers._weighted import Weighted
from layermark.layers.convolution import Convolution
from layermark.layers.fully_connected import FullyConnected

_FUSED = {"none": ("none", []), "relu": ("relu", []), "relu6": ("hardtanh", [0.0, float(SIX)])}


def convolution(
    layer: Convolution, setting: CallSetting, padding: Sequence[int] | None
) -> Operation:
    if not layer.requantize:
        raise Unsupported("PyTorch's int8 convolution does not give its accumulators")
    scales, *rest = _constants(layer, setting)
    if layer.is_transposed or padding is None:
        raise Unsupported("PyTorch's int8 convolution is not transposed, and pads both ends alike")
    if layer.d and layer.fuse != "none":
        raise Unsupported("PyTorch's int8 convolution fuses nothing in 3-D")
    zero, onednn = layer.in_int8.zero, torch.ops.onednn
    geometry = (layer.along_axes("stride"), padding, layer.along_axes("dilation"), layer.groups)
    weights = torch.from_numpy(layer.as_correlation(setting.inputs["w"]).copy())
    packed = onednn.qconv_prepack(weights, scales, 1.0, zero.x, *geometry, layer.input_shape)
    output = (1.0, zero.y, torch.int8, *_FUSED[layer.fuse], "")
    arguments = (1.0, zero.x, packed, scales, *rest, *geometry, *output)
    return _on_unsigned("qconv_pointwise", arguments, {"x": TensorForm(layer.input_shape)})


def fully_connected(
    layer: FullyConnected, setting: CallSetting, forms: Mapping[str, TensorForm]
) -> Operation:
    if not layer.requantize:
        return _accumulators(layer, setting, forms)
    constants, zero = _constants(layer, setting), layer.in_int8.zero
    weights = forms["w"].of(torch.from_numpy(setting.inputs["w"]))
    packed = torch.ops.onednn.qlinear_prepack(weights, forms["x"].shape)
    arguments = (1.0, zero.x, packed, *constants, 1.0, zero.y, torch.int8, *_FUSED["none"], "")
    return _on_unsigned("qlinear_pointwise", arguments, forms)


def _constants(layer: Weighted, setting: CallSetting) -> tuple[Tensor, Tensor, Tensor | None]:
    """The weights' scales and zero points, and the bias. The steps of x and y are taken as one."""
    if setting.device != "cpu" or not torch.backends.mkldnn.is_available():
        raise Unsupported("PyTorch requantises only on the CPU, with oneDNN")
    if layer.in_int8.zero.w:
        raise Unsupported("PyTorch's int8 weights have no zero point")
    scales = torch.from_numpy(setting.inputs["scale"])
    bias = torch.from_numpy(setting.inputs["b"]) * scales if layer.bias else None
    return scales, torch.zeros_like(scales, dtype=torch.int64), bias


def _on_unsigned(name: str, arguments: Sequence[Any], forms: Mapping[str, TensorForm]) -> Operation:
    """The tuned kernels take x as uint8. It is positive, so its bits are the same."""
    operator = getattr(torch.ops.onednn, name).default
    forms = {**forms, "x": replace(forms["x"], dtype=np.uint8)}
    return Operation(name, lambda x: operator(x, *arguments), forms=forms)


def _accumulators(
    layer: FullyConnected, setting: CallSetting, forms: Mapping[str, TensorForm]
) -> Operation:
    if layer.zero_points != "none":
        raise Unsupported("PyTorch gives accumulators only without zero points")
    if setting.device == "gpu" and (layer.n <= 16 or layer.features % 8 or layer.num_output % 8):
        raise Unsupported("on a GPU, PyTorch needs n above 16, and multiples of 8 for the others")

    def call(x: Tensor, w: Tensor, bias: Tensor | None = None) -> Tensor:
        y = torch._int_mm(x, w.T)
        return y if bias is None else y.add_(bias)

    if layer.bias:
        return Operation("_int_mm+add_", call, ("x", "w", "b"), forms=forms)
    return Operation("_int_mm", call, ("x", "w"), forms=forms)
