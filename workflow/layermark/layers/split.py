"""Split: one tensor, copied into several along one axis."""

from dataclasses import dataclass
from typing import Self

from layermark.core.axes import Mode
from layermark.core.errors import BadKey
from layermark.core.tensors import ArrayModule, Arrays, Input, Output, Shape
from layermark.layers._several import Parted, copied, read


@dataclass(frozen=True, kw_only=True)
class Split(Parted):
    kind = "split"
    examples = (
        "n=2 c=32 h=3 w=5",
        "n=2 c=26 h=3 w=4 sizes=5+19+2",
        "n=5 c=4 h=2 w=3 axis=n",
        "n=2 c=3 d=2 h=7 w=5 axis=h num_parts=3",
    )

    @property
    def even_sizes(self) -> list[int]:
        """The first parts take what is left over."""
        size, extra = divmod(self.input_shape[self.axis_index], self.num_parts)
        return [size + (position < extra) for position in range(self.num_parts)]

    @property
    def output_shape(self) -> Shape:
        """That of the first part."""
        return self.part_shapes[0]

    def settled(self) -> Self:
        whole = f"{self.axis}={self.input_shape[self.axis_index]}"
        if self.whole_shape != self.input_shape:
            raise BadKey("sizes", f"sizes={self.sizes} does not add up to {whole}")
        if 0 in self.part_sizes:
            raise BadKey("num_parts", f"{whole} cannot be split into {self.num_parts} parts")
        return super().settled()

    def inputs(self, mode: Mode) -> dict[str, Input]:
        return read(self.named_parts("dy") if mode.is_backward else {"x": self.whole_shape})

    def outputs(self, mode: Mode) -> dict[str, Output]:
        return copied({"dx": self.whole_shape} if mode.is_backward else self.named_parts("y"))

    def flops(self, mode: Mode) -> int:
        return 0

    def reference(self, xp: ArrayModule, mode: Mode, given: Arrays) -> Arrays:
        if not mode.is_backward:
            return self.cut(given["x"], "y")
        parts = [given[name] for name in self.named_parts("dy")]
        return {"dx": xp.concatenate(parts, axis=self.axis_index)}
