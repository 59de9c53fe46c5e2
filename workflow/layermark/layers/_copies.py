"""What transpose, gather and cast share: element types of their own, and strided views."""

import math
from typing import Annotated, NamedTuple

from layermark.core.format import Format
from layermark.core.tensors import Input, Shape
from layermark.core.values import choice

_TYPES = ("same", "f32", "f16", "bf16", "int8", "uint8", "int32", "int64")
ElementType = Annotated[str, choice(*_TYPES, float32="f32", float16="f16", bfloat16="bf16")]


def format_of(element_type: str) -> Format | None:
    """None for `same`, which is the case's precision."""
    return None if element_type == "same" else Format(element_type)


def input_of(shape: Shape, element_type: str, needed: float = 1.0) -> Input:
    """Integers have seven bits and a sign. Other values have a magnitude of up to one."""
    scale = 127 if "int" in element_type else 1
    stored, is_unsigned = format_of(element_type), element_type == "uint8"
    return Input(shape, format=stored, scale=scale, positive=is_unsigned, needed=needed)


class StridedView(NamedTuple):
    """Where the elements of y lie in a row-major x. The strides and the offset count elements."""

    shape: Shape
    strides: Shape
    offset: int = 0


def row_major_strides(shape: Shape) -> Shape:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
