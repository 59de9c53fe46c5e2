"""Cast: a copy in another element type. With `scaled` it quantises or dequantises.

quantise      y = saturate(round(x / STEP) + zero point)
dequantise    y = (x - zero point) * STEP
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from layermark.core.axes import Mode
from layermark.core.errors import BadKey
from layermark.core.layer import Layer, Switch
from layermark.core.tensors import Arithmetic, ArrayModule, Arrays, Input, Output
from layermark.layers._copies import ElementType, format_of, input_of

STEP = 0.007  # small enough that the largest inputs saturate
_UNSIGNED_ZERO = 121


@dataclass(frozen=True, kw_only=True)
class Cast(Layer):
    kind = "cast"
    is_channelwise = True
    examples = (
        "n=2 c=5 h=7 w=3 to_type=bf16",
        "n=2 c=16 d=2 h=3 w=4 from_type=f32",
        "n=3 c=5 h=2 w=4 from_type=int64",
        "n=2 c=19 h=3 w=5 to_type=int8 scaled=true",
        "n=2 c=5 h=4 w=7 to_type=uint8 scaled=true",
        "n=2 c=5 h=3 w=4 from_type=uint8 scaled=true",
        "n=2 c=5 h=3 w=4 from_type=int32 scaled=true",
    )

    from_type: ElementType = "same"
    """The input's element type. `same` is the case's precision."""
    to_type: ElementType = "same"
    """The output's element type."""
    scaled: Switch = False
    """Whether to quantise or dequantise, with one scale and one zero point for the tensor."""

    @property
    def quantises(self) -> bool:
        return "int" in self.to_type

    @property
    def has_integers(self) -> bool:
        return self.quantises or "int" in self.from_type

    @property
    def zero_point(self) -> int:
        return _UNSIGNED_ZERO if self.scaled and "uint8" in (self.from_type, self.to_type) else 0

    @property
    def limits(self) -> tuple[int, int]:
        """Where a quantised value saturates."""
        return np.iinfo(self.to_type).min, np.iinfo(self.to_type).max

    @property
    def modes(self) -> tuple[Mode, ...]:
        return super().modes[: 2 if self.has_integers else None]

    def settled(self) -> Self:
        if self.from_type == self.to_type:
            raise BadKey("to_type", "cast needs a from_type or a to_type, and they must differ")
        if self.quantises and not (
            self.scaled and "8" in self.to_type and "int" not in self.from_type
        ):
            problem = "a cast to integers is from floating point to int8 or uint8, with scaled=true"
            raise BadKey("to_type", problem)
        if self.scaled and not self.has_integers:
            raise BadKey("scaled", "scaled=true needs an integer type on one side")
        return self

    def inputs(self, mode: Mode) -> dict[str, Input]:
        if mode.is_backward:
            return {"dy": input_of(self.input_shape, self.to_type)}
        return {"x": input_of(self.input_shape, self.from_type)}

    def outputs(self, mode: Mode) -> dict[str, Output]:
        name, target = ("dx", self.from_type) if mode.is_backward else ("y", self.to_type)
        output = Output(self.input_shape, format=format_of(target), arithmetic=Arithmetic.SUMS)
        return {name: replace(output, arithmetic=Arithmetic.ROUNDED) if self.quantises else output}

    def flops(self, mode: Mode) -> int:
        return math.prod(self.input_shape) * self.scaled

    def reference(self, xp: ArrayModule, mode: Mode, given: Arrays) -> Arrays:
        if mode.is_backward:
            return {"dx": given["dy"]}
        x = given["x"]
        if self.quantises:
            return {"y": xp.clip(xp.rint(x / STEP) + self.zero_point, *self.limits)}
        return {"y": (x - self.zero_point) * STEP if self.scaled else x}
