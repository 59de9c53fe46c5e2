"""The axes along which one layer becomes many cases."""

from enum import StrEnum
from importlib import import_module
from typing import Any

import numpy as np

from layermark.core.format import F32, INT32, Format
from layermark.core.values import choice

CHANNEL_BLOCK = 16


def float_limits(dtype: np.dtype[Any]) -> Any:
    """As `numpy.finfo`, for bf16 and fp8 too."""
    return (np if issubclass(dtype.type, np.floating) else import_module("ml_dtypes")).finfo(dtype)


class Mode(StrEnum):
    INFERENCE = "inference"
    FORWARD = "forward"
    BACKWARD_DATA = "backward_data"
    BACKWARD_WEIGHTS = "backward_weights"
    BACKWARD = "backward"  # all the backward passes; a mode of its own only in a network

    @property
    def is_backward(self) -> bool:
        return self not in (Mode.INFERENCE, Mode.FORWARD)


class Precision(StrEnum):
    """The rule that gives a format to every tensor for which the layer states none."""

    F32 = "f32"
    TF32 = "tf32"
    F16 = "f16"
    BF16 = "bf16"
    INT8 = "int8"

    @property
    def data_format(self) -> Format:
        """The format of data and weights. tf32 is stored as f32, and differs only in products."""
        return F32 if self is Precision.TF32 else Format(self.value)

    @property
    def is_quantised(self) -> bool:
        """Whether data is in integers, which only a layer with a quantised form can take."""
        return self.data_format.is_integer

    @property
    def wider(self) -> "Precision | None":
        """The one in which a model runs the layers that lack this one."""
        steps = {"int8": Precision.BF16, "bf16": Precision.F32, "f16": Precision.F32}
        return steps.get(self.value)

    @property
    def sum_format(self) -> Format:
        """The format in which a kernel accumulates."""
        return INT32 if self.is_quantised else F32

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.data_format.dtype


class Layout(StrEnum):
    NCHW = "nchw"
    NHWC = "nhwc"
    NC1HWC0 = "nc1hwc0"  # channels in blocks of `CHANNEL_BLOCK`, the last one padded with zeros
    ANY = "any"

    def order(self, rank: int) -> tuple[int, ...]:
        """A tensor's axes from the outermost in memory to the innermost, blocks aside."""
        if self is Layout.NHWC and rank > 2:
            return (0, *range(2, rank), 1)
        return tuple(range(rank))


parse_mode = choice(*Mode)
parse_layout = choice(*Layout)
parse_precision = choice(
    *Precision, fp32="f32", fp16="f16", float32="f32", float16="f16", bfloat16="bf16", s8="int8"
)
