"""Convolution."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional

from layermark.backends.torch import _int8
from layermark.backends.torch._operation import CallSetting, Operation, TensorForm, margins
from layermark.core.axes import Mode, Precision
from layermark.layers._windows import steps
from layermark.layers.convolution import Convolution

_Call = Callable[..., Tensor]  # of x, w and, if there is one, the bias

_FUSED = {"relu": ("relu", []), "relu6": ("hardtanh", [0.0, 6.0])}


def operation(layer: Convolution, setting: CallSetting) -> Operation:
    even = [replace(axis, pad_end=axis.pad) for axis in layer.axes]
    padding = layer.along_axes("pad") if steps(even) == steps(layer.axes) else None
    if setting.precision.is_quantised:
        return _int8.convolution(layer, setting, padding)
    if layer.is_transposed:
        name, call = _then_activation(layer, *_transposed(layer))
    elif padding and layer.activation and _can_fuse(setting):
        name, call = _fused(layer, padding)
    else:
        name, call = _then_activation(layer, *_direct(layer, padding))
    is_flipped = layer.conv_mode == "convolution"
    forms = {"w": TensorForm(layer.weights_shape, flipped=layer.image_axes)} if is_flipped else {}
    return Operation(name, call, ("x", "w", "b") if layer.bias else ("x", "w"), forms=forms)


def _direct(layer: Convolution, padding: Sequence[int] | None) -> tuple[str, _Call]:
    convolve = getattr(torch, name := f"conv{len(layer.window)}d")
    stride, dilation, groups = (*map(layer.along_axes, ("stride", "dilation")), layer.groups)
    if padding:
        return name, lambda x, w, b=None: convolve(x, w, b, stride, padding, dilation, groups)
    uneven = margins([(axis.pad, axis.pad_end) for axis in layer.axes])

    def call(x: Tensor, w: Tensor, b: Tensor | None = None) -> Tensor:
        return convolve(functional.pad(x, uneven), w, b, stride, 0, dilation, groups)

    return f"pad+{name}", call


def _transposed(layer: Convolution) -> tuple[str, _Call]:
    convolve = getattr(torch, name := f"conv_transpose{len(layer.window)}d")
    keys = ("stride", "dilation", "output_pad", "pad", "pad_end")
    stride, dilation, extra, before, after = map(layer.along_axes, keys)
    rest = (extra, layer.groups, dilation)
    if before == after:
        return name, lambda x, w, b=None: convolve(x, w, b, stride, before, *rest)
    cut = margins([(-axis.pad, -axis.pad_end) for axis in layer.axes])

    def call(x: Tensor, w: Tensor, b: Tensor | None = None) -> Tensor:
        return functional.pad(convolve(x, w, b, stride, 0, *rest), cut)

    return f"{name}+pad", call


def _then_activation(layer: Convolution, name: str, call: _Call) -> tuple[str, _Call]:
    if not layer.activation:
        return name, call
    activate = getattr(functional, layer.fuse)
    return f"{name}+{layer.fuse}_", lambda *tensors: activate(call(*tensors), inplace=True)


def _can_fuse(setting: CallSetting) -> bool:
    """With the operator that `torch.compile` emits on a CPU, which has no gradient."""
    if (setting.device, setting.mode) != ("cpu", Mode.INFERENCE):
        return False
    if not torch.backends.mkldnn.is_available():
        return False
    half = {Precision.F16: "fp16", Precision.BF16: "bf16"}.get(setting.precision)
    return not half or bool(getattr(torch.ops.mkldnn, f"_is_mkldnn_{half}_supported")())


def _fused(layer: Convolution, padding: Sequence[int]) -> tuple[str, _Call]:
    convolve = getattr(torch.ops.mkldnn, name := "_convolution_pointwise").default
    geometry = (padding, *map(layer.along_axes, ("stride", "dilation")), layer.groups)
    rest = (*geometry, *_FUSED[layer.fuse], "")
    return name, lambda x, w, b=None: convolve(x, w, b, *rest)
