"""How a tensor is stored: the type of its elements, and the grouping of its scales."""

import math
from dataclasses import dataclass
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np


class _Element(NamedTuple):
    bits: int
    module: str  # ml_dtypes is imported on demand: it takes longer than all the rest of a worker
    array_type: str


# Arrays hold one element in a byte or more. A backend packs them where its library asks for that.
_ELEMENTS = {
    "f32": _Element(32, "numpy", "float32"),
    "f16": _Element(16, "numpy", "float16"),
    "bf16": _Element(16, "ml_dtypes", "bfloat16"),
    "fp8_e4m3": _Element(8, "ml_dtypes", "float8_e4m3fn"),
    "fp8_e5m2": _Element(8, "ml_dtypes", "float8_e5m2"),
    "int64": _Element(64, "numpy", "int64"),
    "int32": _Element(32, "numpy", "int32"),
    "uint8": _Element(8, "numpy", "uint8"),
    "int8": _Element(8, "numpy", "int8"),
    "int4": _Element(4, "numpy", "int8"),
    "bit": _Element(1, "numpy", "bool_"),
}


@dataclass(frozen=True)
class Format:
    """`Format("int4", 32)` has 4-bit integers, and a scale for every 32 along the last axis.

    The scales are a tensor of their own: those of `w` are called `w_scale`.
    """

    element: str
    group_size: int | None = None  # None if the elements are the values, with no scales
    group_axis: int = -1

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of a NumPy array that holds these elements."""
        _, module, name = _ELEMENTS[self.element]
        scalar: type[np.generic] = getattr(import_module(module), name)
        return np.dtype(scalar)

    @property
    def is_integer(self) -> bool:
        return "int" in self.element

    @property
    def bits(self) -> int:
        return _ELEMENTS[self.element].bits

    def bytes_of(self, elements: float) -> int:
        """The bytes that this many elements take when packed, without their scales."""
        return math.ceil(elements * self.bits / 8)


F32, INT32, BIT = Format("f32"), Format("int32"), Format("bit")
