"""Tensors on their way to PyTorch and back."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from layermark.backends.torch._operation import TensorForm
from layermark.core.axes import Layout
from layermark.core.tensors import Array, Shape

_CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}


def from_numpy(array: Array) -> Tensor:
    if (name := array.dtype.name).startswith(("bfloat", "float8")):  # they have none in common
        return torch.from_numpy(array.view(f"i{array.itemsize}")).view(getattr(torch, name))
    return torch.from_numpy(array)


@dataclass
class Slot:
    """One of the layer's tensors. As an output, it holds whatever the last call returned."""

    shape: Shape
    dtype: np.dtype[Any]
    layout: Layout
    device: str
    form: TensorForm | None = None
    value: Tensor = None  # in that form

    def allocate(self) -> Tensor:
        # Not by `permute`, after which PyTorch would take the strides of one channel for nchw.
        order = _CHANNELS_LAST.get(len(self.shape)) if self.layout is Layout.NHWC else None
        dtype = getattr(torch, self.dtype.name)
        return self.formed(
            torch.empty(self.shape, dtype=dtype, device=self.device, memory_format=order)
        )

    def formed(self, tensor: Tensor) -> Tensor:
        return self.form.of(tensor) if self.form else tensor

    def plain(self) -> Tensor:
        """Indexed as the layer's spec is."""
        return self.form.undone(self.value, self.shape) if self.form else self.value

    def lies_in(self, layout: Layout) -> bool:
        plain = self.plain()
        is_view = plain.data_ptr() == self.value.data_ptr()
        return bool(is_view and plain.permute(layout.order(plain.ndim)).is_contiguous())

    def poison(self) -> None:
        self.value.detach().fill_(math.nan)

    def read(self) -> Array:
        tensor = self.plain().detach().to("cpu", copy=True)
        if tensor.dtype is torch.bfloat16:
            return tensor.view(torch.int16).numpy().view(self.dtype)
        return tensor.numpy()

    def write(self, array: Array) -> None:
        self.value.detach().copy_(self.formed(from_numpy(array)))
