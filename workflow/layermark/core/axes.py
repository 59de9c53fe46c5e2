"""The axes along which one layer becomes many cases."""

from enum import StrEnum
from typing import Any

import ml_dtypes
import numpy as np


class Mode(StrEnum):
    INFERENCE = "inference"
    FORWARD = "forward"
    BACKWARD_DATA = "backward_data"
    BACKWARD_WEIGHTS = "backward_weights"

    @property
    def is_backward(self) -> bool:
        return self in (Mode.BACKWARD_DATA, Mode.BACKWARD_WEIGHTS)


class Precision(StrEnum):
    """How tensors are stored and multiplied. Sums are kept in float32 in all of them."""

    F32 = "f32"
    TF32 = "tf32"
    F16 = "f16"
    BF16 = "bf16"

    @property
    def dtype(self) -> np.dtype[Any]:
        half: dict[str, type] = {Precision.F16: np.float16, Precision.BF16: ml_dtypes.bfloat16}
        return np.dtype(half.get(self, np.float32))


class Layout(StrEnum):
    NCHW = "nchw"
    NHWC = "nhwc"
    ANY = "any"

    def order(self, rank: int) -> tuple[int, ...]:
        """A tensor's axes from the outermost in memory to the innermost."""
        if self is Layout.NHWC and rank > 2:
            return (0, *range(2, rank), 1)
        return tuple(range(rank))
