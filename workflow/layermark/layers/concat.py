"""Concat: several tensors, joined along one axis."""

from dataclasses import dataclass
from typing import Self

from layermark.core.axes import Mode
from layermark.core.errors import BadKey
from layermark.core.tensors import ArrayModule, Arrays, Input, Output, Shape
from layermark.layers._several import Parted, copied, read


@dataclass(frozen=True, kw_only=True)
class Concat(Parted):
    """Its shape keys are those of its first input."""

    kind = "concat"
    examples = (
        "n=2 c=16 h=3 w=5",
        "n=2 c=5 h=3 w=4 sizes=5+19+2",
        "n=3 c=4 h=2 w=5 axis=n",
        "n=2 c=3 d=2 h=4 w=5 axis=w num_parts=3",
    )

    @property
    def even_sizes(self) -> list[int]:
        return [self.input_shape[self.axis_index]] * self.num_parts

    @property
    def output_shape(self) -> Shape:
        return self.whole_shape

    def settled(self) -> Self:
        if self.part_sizes[0] != (first := self.input_shape[self.axis_index]):
            raise BadKey("sizes", f"sizes must begin with the first input's, {self.axis}={first}")
        return super().settled()

    def inputs(self, mode: Mode) -> dict[str, Input]:
        return read({"dy": self.whole_shape} if mode.is_backward else self.named_parts("x"))

    def outputs(self, mode: Mode) -> dict[str, Output]:
        return copied(self.named_parts("dx") if mode.is_backward else {"y": self.whole_shape})

    def flops(self, mode: Mode) -> int:
        return 0

    def reference(self, xp: ArrayModule, mode: Mode, given: Arrays) -> Arrays:
        if mode.is_backward:
            return self.cut(given["dy"], "dx")
        parts = [given[name] for name in self.named_parts("x")]
        return {"y": xp.concatenate(parts, axis=self.axis_index)}
