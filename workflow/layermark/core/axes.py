"""The axes along which one layer becomes many cases."""

from enum import StrEnum
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from layermark.core.values import choice

# Only bf16 needs it, and it takes longer to import than all the rest of a worker.
_ml_dtypes = partial(import_module, "ml_dtypes")

CHANNEL_BLOCK = 16


def float_limits(dtype: np.dtype[Any]) -> Any:
    """As `numpy.finfo`, for bf16 too."""
    return (np if issubclass(dtype.type, np.floating) else _ml_dtypes()).finfo(dtype)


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
    """How tensors are stored and multiplied. Sums are kept in float32, or in int32."""

    F32 = "f32"
    TF32 = "tf32"
    F16 = "f16"
    BF16 = "bf16"
    INT8 = "int8"

    @property
    def dtype(self) -> np.dtype[Any]:
        stored = {"f16": np.float16, "int8": np.int8}.get(self, np.float32)
        return np.dtype(_ml_dtypes().bfloat16 if self is Precision.BF16 else stored)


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
