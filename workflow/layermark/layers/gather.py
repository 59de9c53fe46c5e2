"""Gather: a copy of some positions along one axis, picked by indices or at even steps."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Self

from layermark.core.axes import Mode
from layermark.core.errors import BadKey
from layermark.core.layer import Count, Layer
from layermark.core.tensors import (
    Arithmetic,
    ArrayModule,
    Arrays,
    Input,
    Output,
    Shape,
    Spec,
    indices,
)
from layermark.core.values import choice, whole
from layermark.layers._copies import (
    ElementType,
    StridedView,
    format_of,
    input_of,
    row_major_strides,
)


@dataclass(frozen=True, kw_only=True)
class Gather(Layer):
    """The positions are the input `indices`. With `start` it is a slice, and has no such input."""

    kind = "gather"
    is_row_major = True
    examples = (
        "n=2 c=7 h=3 w=4 num_indices=9",
        "n=11 c=6 axis=n num_indices=4 data_type=uint8",
        "n=2 c=3 h=4 w=9 axis=w num_indices=5 start=3",
        "n=2 c=3 d=7 h=2 w=4 axis=d num_indices=3 start=1 step=2",
        "n=2 c=6 h=2 w=3 num_indices=6 start=5 step=-1",
        "n=2 c=3 h=1 w=5 axis=h num_indices=4 start=0 step=0",
    )

    axis: Annotated[str, choice(*"ncdhw")] = "c"
    """The axis along which positions are picked."""
    num_indices: Count
    """How many positions are picked."""
    start: Annotated[int | None, whole(0)] = None
    """The first position of a slice. Without it, the positions are random."""
    step: Annotated[int, whole(1 - 2**31)] = 1
    """A slice's step. It may be negative, or 0 to repeat one position."""
    data_type: ElementType = "same"
    """The element type. `same` is the case's precision."""

    @property
    def modes(self) -> tuple[Mode, ...]:
        return super().modes[: 2 if "int" in self.data_type else None]

    @property
    def axis_index(self) -> int:
        return self.axis_named("axis", self.axis)

    @property
    def length(self) -> int:
        return self.input_shape[self.axis_index]

    @property
    def output_shape(self) -> Shape:
        shape, at = self.input_shape, self.axis_index
        return (*shape[:at], self.num_indices, *shape[at + 1 :])

    @property
    def repeats(self) -> int:
        """How often a position is picked, on average."""
        if self.start is None:
            return math.ceil(self.num_indices / self.length)
        return 1 if self.step else self.num_indices

    @property
    def run(self) -> tuple[slice, ...]:
        """Of a slice: the index that picks each of its positions once."""
        start, step = self.start or 0, self.step or 1
        stop = start + step * (self.num_indices if self.step else 1)
        return (*[slice(None)] * self.axis_index, slice(start, stop if stop >= 0 else None, step))

    @property
    def view(self) -> StridedView | None:
        """Of a slice that moves forwards. Libraries take only positive strides."""
        if self.start is None or self.step < 1:
            return None
        strides, at = row_major_strides(self.input_shape), self.axis_index
        stepped = (*strides[:at], strides[at] * self.step, *strides[at + 1 :])
        return StridedView(self.output_shape, stepped, self.start * strides[at])

    def settled(self) -> Self:
        if self.start is None:
            if self.step != 1:
                raise BadKey("step", "step needs start, the first position of the slice")
            return self
        last = self.start + self.step * (self.num_indices - 1)
        if min(self.start, last) < 0 or max(self.start, last) >= self.length:
            problem = (
                f"positions {self.start} to {last} are not all within {self.axis}={self.length}"
            )
            raise BadKey("start", problem)
        return self if self.num_indices > 1 else replace(self, step=1)

    def cut_axes(self, tensors: Mapping[str, Spec]) -> dict[str, int]:
        others = (axis for axis in range(len(self.input_shape)) if axis != self.axis_index)
        axis = max(others, key=self.input_shape.__getitem__)
        return {name: axis for name in tensors if name != "indices"}

    def inputs(self, mode: Mode) -> dict[str, Input]:
        given = {"indices": indices((self.num_indices,), self.length)} if self.start is None else {}
        if mode.is_backward:
            return {"dy": input_of(self.output_shape, self.data_type)} | given
        share = min(1, self.num_indices / self.length) if self.step else 1 / self.length
        return {"x": input_of(self.input_shape, self.data_type, needed=share)} | given

    def outputs(self, mode: Mode) -> dict[str, Output]:
        stored = format_of(self.data_type)
        if not mode.is_backward:
            return {"y": Output(self.output_shape, format=stored, arithmetic=Arithmetic.EXACT)}
        is_copy = self.start is not None and self.step
        dx = Output(
            self.input_shape,
            format=stored,
            arithmetic=Arithmetic.EXACT if is_copy else Arithmetic.SUMS,
            terms=self.repeats,
            typical=self.repeats**0.5 / 2,
        )
        return {"dx": dx}

    def flops(self, mode: Mode) -> int:
        return 0

    def reference(self, xp: ArrayModule, mode: Mode, given: Arrays) -> Arrays:
        at = self.axis_index
        if not mode.is_backward:
            if self.start is None:
                return {"y": xp.take(given["x"], given["indices"], at)}
            y = given["x"][self.run]
            return {"y": xp.broadcast_to(y, (*y.shape[:at], self.num_indices, *y.shape[at + 1 :]))}
        dy = given["dy"]
        dx = xp.zeros((*dy.shape[:at], self.length, *dy.shape[at + 1 :]), dy.dtype)
        if self.start is None:
            xp.add.at(dx, (*[slice(None)] * at, given["indices"]), dy)
        else:
            dx[self.run] = dy if self.step else dy.sum(axis=at, keepdims=True)
        return {"dx": dx}
