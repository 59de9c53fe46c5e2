"""Pad: a border around each image, filled as `numpy.pad` fills it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, ClassVar, Self

import numpy as np

from layermark.core.axes import Mode
from layermark.core.errors import BadKey
from layermark.core.layer import Layer, Margin
from layermark.core.tensors import Arithmetic, ArrayModule, Arrays, Input, Output, Shape
from layermark.core.values import choice, real
from layermark.layers._resampling import Taps, resampled
from layermark.layers._windows import Axis, Windowed, interior, padded

_MODE = choice("constant", "reflect", "symmetric", "edge", replicate="edge")


@dataclass(frozen=True, kw_only=True)
class Pad(Layer):
    kind = "pad"
    is_channelwise = True
    needs_image = True
    follows: ClassVar[Mapping[str, str]] = Windowed.follows
    examples = (
        "n=2 c=5 h=4 w=7 pad=1",
        "n=2 c=3 d=2 h=3 w=4 pad_d=1 pad_h_end=2 pad_w=3 pad_value=-0.3",
        "n=2 c=3 h=5 w=4 pad_h=2 pad_w=3 pad_w_end=1 pad_mode=reflect",
        "n=2 c=3 h=3 w=5 pad_h=3 pad_w_end=2 pad_mode=symmetric",
        "n=2 c=3 d=2 h=3 w=4 pad=2 pad_h_end=0 pad_mode=edge",
    )

    pad_d: Margin = 0
    pad_h: Margin = 0
    pad_w: Margin = 0
    """The padding before the first element."""
    pad_d_end: Margin
    pad_h_end: Margin
    pad_w_end: Margin
    """The padding after the last element."""
    pad_mode: Annotated[str, _MODE] = "constant"
    """How the border is filled."""
    pad_value: Annotated[float, real("from -10000 to 10000", lambda v: abs(v) <= 1e4)] = 0.0
    """The value of a `constant` border."""

    @property
    def axes(self) -> list[Axis]:
        ways = zip(self.input_shape[2:], *map(self.along_axes, ("pad", "pad_end")), strict=True)
        return [Axis(size, 1, pad=pad, pad_end=pad_end) for size, pad, pad_end in ways]

    @property
    def output_shape(self) -> Shape:
        return (self.n, self.c, *(axis.padded for axis in self.axes))

    def settled(self) -> Self:
        for name, axis in zip(self.image_keys, self.axes, strict=True):
            most = {"reflect": axis.size - 1, "symmetric": axis.size}.get(self.pad_mode, math.inf)
            if max(axis.pad, axis.pad_end) > most:
                problem = f"pad_mode={self.pad_mode} can pad {name}={axis.size} by at most {most}"
                raise BadKey(f"pad_{name}", problem)
        return self if self.pad_mode == "constant" else replace(self, pad_value=0.0)

    def inputs(self, mode: Mode) -> dict[str, Input]:
        return (
            {"dy": Input(self.output_shape)} if mode.is_backward else {"x": Input(self.input_shape)}
        )

    def outputs(self, mode: Mode) -> dict[str, Output]:
        if not mode.is_backward:
            is_rounded = self.pad_value != 0
            arithmetic = Arithmetic.SUMS if is_rounded else Arithmetic.EXACT
            return {"y": Output(self.output_shape, arithmetic=arithmetic)}
        if self.pad_mode == "constant":
            return {"dx": Output(self.input_shape, arithmetic=Arithmetic.EXACT)}
        is_edge = self.pad_mode == "edge"
        terms = math.prod(1 + axis.pad + axis.pad_end if is_edge else 3 for axis in self.axes)
        return {
            "dx": Output(self.input_shape, arithmetic=Arithmetic.SUMS, terms=terms, typical=0.25)
        }

    def flops(self, mode: Mode) -> int:
        border = math.prod(self.output_shape) - math.prod(self.input_shape)
        return border if mode.is_backward and self.pad_mode != "constant" else 0

    def reference(self, xp: ArrayModule, mode: Mode, given: Arrays) -> Arrays:
        if self.pad_mode == "constant":
            if mode.is_backward:
                return {"dx": given["dy"][interior(self.axes)]}
            return {"y": padded(xp, given["x"], self.axes, self.pad_value)}
        taps = [
            Taps.picking(np.pad(np.arange(a.size), (a.pad, a.pad_end), self.pad_mode), a.size)  # type: ignore[call-overload]
            for a in self.axes
        ]
        if mode.is_backward:
            return {"dx": resampled(xp, given["dy"], [each.transposed() for each in taps])}
        return {"y": resampled(xp, given["x"], taps)}
