"""Weight-only formats: the weights are stored in fewer bits than the data, with scales.

    weight = w * w_scale        one scale for each `group_size` weights that are summed together

The data and the sums keep the case's precision. There are no zero points.
"""

import math
from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Annotated, Self

from layermark.core.axes import Mode, Precision
from layermark.core.errors import BadKey
from layermark.core.format import F32, Format
from layermark.core.layer import Layer
from layermark.core.tensors import Array, Arrays, Input, Role
from layermark.core.values import choice, whole

# The largest stored magnitude in each format. That of e5m2 leaves a kernel room in f16.
_LARGEST = {"int8": 127, "int4": 8, "fp8_e4m3": 448, "fp8_e5m2": 448}
WEIGHT_FORMATS = tuple(_LARGEST)
parse_weights = choice("same", *WEIGHT_FORMATS, s8="int8", s4="int4", fp8="fp8_e4m3")

_USUAL_INT4_GROUP = 128  # as in GPTQ and AWQ
_SMALLEST_GROUP = 32  # the smallest that the libraries' kernels take
_SCALES_RMS = 0.6  # of inputs that are drawn between 1/16 and 1


@dataclass(frozen=True, kw_only=True)
class StoredWeights(Layer):
    """A layer with the keys `weights` and `group_size`.

    Its `inputs` passes each tensor of weights through `stored`, and its `reference` reads them
    with `dequantised`.
    """

    weights: Annotated[str, parse_weights] = "same"
    """The format in which the weights are stored. `same` is the case's precision."""
    group_size: Annotated[int | None, whole(1)] = None
    """How many weights share a scale. It must divide the inputs of one output. The default is all
    of those, but for `int4` the first of 128, 64 and 32 that divides them."""

    @property
    @abstractmethod
    def inner_sizes(self) -> tuple[int, ...]:
        """The length of the sums over each of its tensors of weights."""

    @property
    def modes(self) -> tuple[Mode, ...]:
        """Quantised weights have no gradient."""
        return tuple(m for m in super().modes if self.weights == "same" or not m.is_backward)

    @property
    def precisions(self) -> tuple[Precision, ...]:
        return tuple(p for p in super().precisions if self.weights == "same" or not p.is_quantised)

    @property
    def has_weights(self) -> bool:
        """False where the operand may as well be another layer's output."""
        return True

    def with_weights(self, weights: str, group_size: int | None = None) -> Self:
        """In another format. A group that does not divide the sums gives way to one that does."""
        size = self._nearest_group(group_size) if group_size else None
        return replace(self, weights=weights, group_size=size).settled()

    def _nearest_group(self, wanted: int) -> int:
        """The common divisor (64 for 128 and 576) or, if that is too small, a whole sum."""
        inner = math.gcd(*self.inner_sizes)
        common = math.gcd(wanted, inner)
        return common if wanted < inner and common >= min(wanted, _SMALLEST_GROUP) else inner

    def settled(self) -> Self:
        size = None if self.weights == "same" else self.group_size
        if size and (uneven := [inner for inner in self.inner_sizes if inner % size]):
            problem = f"group_size={size} does not divide the {uneven[0]} inputs of each output"
            raise BadKey("group_size", problem)
        if self.weights == "int4":
            size = size or self._nearest_group(_USUAL_INT4_GROUP)
        elif {size} == set(self.inner_sizes):
            size = None
        layer = super().settled()
        return layer if size == self.group_size else replace(layer, group_size=size)

    def stored(self, name: str, plain: Input, inner_axis: int = -1) -> dict[str, Input]:
        """The tensors that stand for `plain`: itself, or its stored elements and their scales."""
        if self.weights == "same":
            return {name: plain}
        shape, largest = list(plain.shape), _LARGEST[self.weights]
        stored = Format(self.weights, self.group_size or shape[inner_axis], inner_axis)
        shape[inner_axis] //= self.group_size or shape[inner_axis]
        scales = replace(
            plain,
            role=Role.WEIGHTS,
            shape=tuple(shape),
            format=None if stored.is_integer else F32,  # as models store them
            scale=plain.scale / largest / _SCALES_RMS,
            positive=True,
        )
        elements = replace(plain, role=Role.WEIGHTS, format=stored, scale=largest)
        return {name: elements, f"{name}_scale": scales}

    def condition(self, mode: Mode, inputs: Arrays) -> None:
        """Most fp8 kernels round the data to e4m3 too. On these values, that loses nothing."""
        if self.weights.startswith("fp8"):
            inputs["x"][...] = inputs["x"].astype(Format("fp8_e4m3").dtype).astype("float32")


def dequantised(given: Arrays, name: str) -> Array:
    """The values of a tensor of weights. `given` may hold a piece of it and of its scales."""
    values, scales = given[name], given.get(f"{name}_scale")
    if scales is None:
        return values
    sizes = zip(scales.shape, values.shape, strict=True)
    groups = values.reshape([each for count, size in sizes for each in (count, size // count)])
    spread = scales.reshape([each for count in scales.shape for each in (count, 1)])
    return (groups * spread).reshape(values.shape)
