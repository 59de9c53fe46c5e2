"""Rotary position embedding: pairs of a head's elements are turned by their token's angles."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, ClassVar, Self

import numpy as np

from layermark.core.axes import Mode
from layermark.core.errors import BadKey
from layermark.core.layer import Count, Dimension, Layer
from layermark.core.tensors import Arithmetic, Array, ArrayModule, Arrays, Input, Output, Shape
from layermark.core.values import choice


@dataclass(frozen=True, kw_only=True)
class Rope(Layer):
    """A pair (a, b) becomes (a cos - b sin, b cos + a sin). Elements past `rotary_size` are copied.

    The tables `cos` and `sin` are inputs, since a model computes them once for all of its layers.
    """

    kind = "rope"
    is_row_major = True
    follows: ClassVar[Mapping[str, str]] = {"rotary_size": "head_size"}
    examples = (
        "tokens=5 heads=3 head_size=16",
        "tokens=3 heads=2 head_size=9 rotary_size=4",
        "tokens=4 heads=3 head_size=10 rotary_size=6 rope_mode=interleaved",
    )

    tokens = Dimension("n")
    """The number of tokens."""
    heads = Dimension("c")
    """The number of heads."""
    head_size = Dimension("w")
    """The size of each head."""

    c: Count = 1
    rotary_size: Count
    """How many of a head's elements are turned. The rest are copied."""
    rope_mode: Annotated[str, choice("half", "interleaved", neox="half", gptj="interleaved")] = (
        "half"
    )
    """`half` pairs the two halves, as Llama does, and `interleaved` pairs neighbours."""

    @property
    def table_shape(self) -> Shape:
        return (self.tokens, 1, 1, self.rotary_size // 2)

    @property
    def pairs(self) -> tuple[slice, slice]:
        """Where in a head the first members of the pairs are, and where the second ones are."""
        size = self.rotary_size
        if self.rope_mode == "half":
            return slice(0, size // 2, 1), slice(size // 2, size, 1)
        return slice(0, size, 2), slice(1, size, 2)

    def factors(self, mode: Mode, inputs: Arrays) -> tuple[Array, Array]:
        """Tables as wide as a head, for libraries that only multiply and add whole tensors.

        The result is the first times the data, plus the second times the data with its pairs
        swapped.
        """
        (first, second), cos, sin = self.pairs, inputs["cos"], inputs["sin"]
        straight = np.ones((self.tokens, 1, 1, self.head_size), cos.dtype)
        crossed = np.zeros_like(straight)
        straight[..., first] = straight[..., second] = cos
        crossed[..., first], crossed[..., second] = (sin, -sin) if mode.is_backward else (-sin, sin)
        return straight, crossed

    def settled(self) -> Self:
        if self.rotary_size % 2 or self.rotary_size > self.head_size:
            problem = f"must be even and at most head_size={self.head_size}"
            raise BadKey("rotary_size", f"rotary_size={self.rotary_size} {problem}")
        return self

    def inputs(self, mode: Mode) -> dict[str, Input]:
        tables = dict.fromkeys(("cos", "sin"), Input(self.table_shape))
        return {"dy" if mode.is_backward else "x": Input(self.input_shape)} | tables

    def outputs(self, mode: Mode) -> dict[str, Output]:
        output = Output(self.input_shape, arithmetic=Arithmetic.SUMS, terms=2, typical=0.25)
        return {"dx" if mode.is_backward else "y": output}

    def flops(self, mode: Mode) -> int:
        return 3 * self.tokens * self.heads * self.rotary_size

    def reference(self, xp: ArrayModule, mode: Mode, given: Arrays) -> Arrays:
        """The backward pass turns the other way."""
        data, cos = given["dy" if mode.is_backward else "x"], given["cos"]
        sin = -given["sin"] if mode.is_backward else given["sin"]
        (first, second), turned = self.pairs, data.astype(data.dtype)
        turned[..., first] = data[..., first] * cos - data[..., second] * sin
        turned[..., second] = data[..., second] * cos + data[..., first] * sin
        return {"dx" if mode.is_backward else "y": turned}
