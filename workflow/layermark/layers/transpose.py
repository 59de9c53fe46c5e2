"""Transpose: a copy with the axes in another order."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Self

from layermark.core.axes import Mode
from layermark.core.errors import BadKey
from layermark.core.layer import Layer
from layermark.core.tensors import Arithmetic, ArrayModule, Arrays, Input, Output, Shape, Spec
from layermark.core.values import shorten
from layermark.layers._copies import StridedView, row_major_strides


@dataclass(frozen=True, kw_only=True)
class Transpose(Layer):
    """`order=nhcw` swaps the second and third axes, as a transformer does to split its heads."""

    kind = "transpose"
    is_row_major = True
    examples = (
        "n=2 c=5 h=3 w=8 order=nhcw",
        "n=3 c=4 h=7 w=5 order=nhwc",
        "n=2 c=3 d=4 h=5 w=6 order=dnhcw",
    )

    order: Annotated[str, str.lower]
    """The input's axes in the order that the output has them, as in `nhcw`."""

    @property
    def axes(self) -> tuple[int, ...]:
        """Axis i of y is axis `axes[i]` of x."""
        return tuple(map(self.shape_keys.index, self.order))

    @property
    def output_shape(self) -> Shape:
        return tuple(self.input_shape[axis] for axis in self.axes)

    @property
    def view(self) -> StridedView:
        strides = row_major_strides(self.input_shape)
        return StridedView(self.output_shape, tuple(strides[axis] for axis in self.axes))

    def settled(self) -> Self:
        if sorted(self.order) != sorted(self.shape_keys):
            problem = f"must have each letter of {self.shape_keys} once, not {shorten(self.order)}"
            raise BadKey("order", f"order {problem}")
        return self

    def cut_axes(self, tensors: Mapping[str, Spec]) -> dict[str, int]:
        axis = self.input_shape.index(max(self.input_shape))
        return {name: axis if name.endswith("x") else self.axes.index(axis) for name in tensors}

    def inputs(self, mode: Mode) -> dict[str, Input]:
        if mode.is_backward:
            return {"dy": Input(self.output_shape)}
        return {"x": Input(self.input_shape)}

    def outputs(self, mode: Mode) -> dict[str, Output]:
        name, shape = ("dx", self.input_shape) if mode.is_backward else ("y", self.output_shape)
        return {name: Output(shape, arithmetic=Arithmetic.EXACT)}

    def flops(self, mode: Mode) -> int:
        return 0

    def reference(self, xp: ArrayModule, mode: Mode, given: Arrays) -> Arrays:
        if mode.is_backward:
            return {"dx": given["dy"].transpose(tuple(map(self.order.index, self.shape_keys)))}
        return {"y": given["x"].transpose(self.axes)}
