"""Pooling: the maximum, the average or the L2 norm of each window."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, ClassVar, Self

import numpy as np

from layermark.core.axes import Mode, float_limits
from layermark.core.errors import BadKey, Unsupported
from layermark.core.layer import Count, Margin, Switch, shorthand
from layermark.core.tensors import Arithmetic, Array, ArrayModule, Arrays, Input, Output, Shape
from layermark.core.values import choice
from layermark.layers._windows import (
    Axis,
    Windowed,
    canvas,
    interior,
    padded,
    spread,
    steps,
    taps,
    window_sums,
)

_MODES = ("max", "avg_exclude_padding", "avg_include_padding", "l2", "l2_sum")


@dataclass(frozen=True, kw_only=True)
class Pooling(Windowed):
    """A window that lies wholly in the padding gives zero."""

    kind = "pooling"
    is_channelwise = True
    follows: ClassVar[Mapping[str, str]] = {
        **Windowed.follows,
        **{f"stride_{axis}": f"kernel_size_{axis}" for axis in "dhw"},
    }
    examples = (
        "n=2 c=16 h=8 w=6 kernel_size=2",
        "n=2 c=3 h=10 w=8 kernel_size=3 stride=2 pad_mode=ceil",
        "n=2 c=5 h=9 w=11 kernel_size_h=3 kernel_size_w=2 stride_h=2 stride_w=1 pad_h=1",
        "n=2 c=5 h=9 w=8 kernel_size=3 stride=2 pad=1 pool_mode=avg_include_padding",
        "n=2 c=5 h=9 w=8 kernel_size=3 stride=2 pad=1 pool_mode=avg_exclude_padding pad_mode=ceil",
        "n=1 c=4 h=6 w=6 kernel_size=3 stride=2 pad_end=1 pool_mode=avg_include_padding",
        "n=1 c=4 h=6 w=6 kernel_size=3 stride=2 pad=1 pool_mode=avg_include_padding pad_mode=ceil",
        "n=2 c=3 d=6 h=4 w=5 kernel_size=2 kernel_size_d=3 stride_d=2 pad_mode=ceil",
        "n=2 c=5 d=5 h=3 w=4 kernel_size=2 kernel_size_d=3 pad_d=1 pool_mode=avg_include_padding",
        "n=2 c=5 h=7 w=8 kernel_size=3 stride=2 pad_h=1 pool_mode=l2",
        "n=2 c=3 d=4 h=5 w=6 kernel_size=2 pool_mode=l2_sum",
        "n=2 c=19 h=5 w=3 global_pooling=true pool_mode=avg",
    )

    stride_d: Count = field()
    stride_h: Count = field()
    stride_w: Count = field()
    pool_mode: Annotated[str, choice(*_MODES, avg="avg_exclude_padding")] = "max"
    """`l2` is the root of the mean of the squares, and `l2_sum` the root of their sum."""
    global_pooling: Switch = False
    """Whether the window is the whole image, so that no `kernel_size` is needed."""
    # Cells of memory around each image, outside every window: GxM's physical padding.
    input_halo_h: Margin = 0
    input_halo_w: Margin = 0
    """Unused cells of memory around each input image. Only `libxsmm` takes a halo."""
    output_halo_h: Margin = 0
    output_halo_w: Margin = 0
    """Unused cells of memory around each output image."""

    @classmethod
    def _completed(cls, values: dict[str, Any]) -> dict[str, Any]:
        """Global pooling is a kernel of the image's size."""
        if values.get("global_pooling"):
            if stated := [name for name in values if name.startswith("kernel_size")]:
                raise BadKey(stated[0], "global_pooling sets the kernel; leave kernel_size out")
            if stated := [n for n in values if shorthand(n) in ("pad", "pad_end") and values[n]]:
                raise BadKey(stated[0], "global_pooling has no padding; leave pad out")
            values = {name: value for name, value in values.items() if shorthand(name) != "stride"}
            kernel = {f"kernel_size_{axis}": values.get(axis, 1) for axis in "dhw"}
            values = values | kernel | {"global_pooling": False}
        return super()._completed(values)

    @property
    def has_halo(self) -> bool:
        return any((self.input_halo_h, self.input_halo_w, self.output_halo_h, self.output_halo_w))

    @property
    def is_l2(self) -> bool:
        return self.pool_mode in ("l2", "l2_sum")

    @property
    def overhangs(self) -> bool:
        """Whether the last window runs past padding that counts towards its average."""
        return self.pad_mode == "ceil"

    @property
    def has_empty_window(self) -> bool:
        return any(axis.last_start >= axis.size for axis in self.axes)

    @property
    def axes(self) -> tuple[Axis, ...]:
        return tuple(axis.rounded_up() if self.overhangs else axis for axis in super().axes)

    @property
    def output_shape(self) -> Shape:
        return (self.n, self.c, *steps(self.axes))

    def settled(self) -> Self:
        explicit = super().settled()
        for name, axis in zip(self.image_keys, explicit.axes, strict=True):
            if axis.pad >= axis.kernel:
                raise BadKey(f"pad_{name}", "pooling's pad must be less than its kernel_size")
        counts_padding = self.pool_mode == "avg_include_padding"
        if self.overhangs and counts_padding and explicit != replace(self, pad_mode="floor"):
            return self  # explicit padding would be counted, and the overhang is not
        return explicit

    def inputs(self, mode: Mode) -> dict[str, Input]:
        if not mode.is_backward:
            return {"x": Input(self.input_shape)}
        return {"x": Input(self.input_shape, needed=self.is_l2), "dy": Input(self.output_shape)}

    def outputs(self, mode: Mode) -> dict[str, Output]:
        terms = math.prod(self.window)
        arithmetic = Arithmetic.CURVED if self.is_l2 else Arithmetic.SUMS
        if mode.is_backward:
            return {"dx": Output(self.input_shape, arithmetic=arithmetic, terms=terms)}
        if self.pool_mode == "max":
            return {"y": Output(self.output_shape, arithmetic=Arithmetic.EXACT)}
        typical = terms**-0.5 / 2
        return {"y": Output(self.output_shape, arithmetic=arithmetic, terms=terms, typical=typical)}

    def flops(self, mode: Mode) -> int:
        one_per_output = mode.is_backward and self.pool_mode == "max"
        per_output = 1 if one_per_output else math.prod(self.window) * (2 if self.is_l2 else 1)
        return math.prod(self.output_shape) * per_output

    def condition(self, mode: Mode, inputs: Arrays) -> None:
        """Leave no ties in any window: which of two maxima gets the gradient is not defined.

        Each element's bit pattern is lowered to a residue that is unique within a window.
        """
        if self.pool_mode != "max" or not mode.is_backward:
            return
        x = inputs["x"]
        sides = tuple(min(axis.kernel, axis.size) for axis in self.axes)
        cells = math.prod(sides)
        if cells > 8 << float_limits(x.dtype).nmant:
            raise Unsupported(f"{x.dtype} has too few values to verify so large a window")
        bits = x.view(f"u{x.itemsize}")
        residues = np.ravel_multi_index(np.indices(x.shape[2:], sparse=True), sides, mode="wrap")
        for image in bits:
            image -= (image - residues.astype(bits.dtype)) % cells

    def reference(self, xp: ArrayModule, mode: Mode, given: Arrays) -> Arrays:
        x, axes = given["x"], self.axes
        if self.is_l2:
            counts = self._counts(xp, x) if self.pool_mode == "l2" else 1
            y = xp.sqrt(window_sums(xp, x * x, axes) / counts)
            if mode.is_backward:  # y is zero only where a window is all padding
                return {"dx": x * spread(xp, given["dy"] / xp.where(y == 0, 1, y * counts), axes)}
            return {"y": y}
        if self.pool_mode != "max":
            counts = self._counts(xp, x)
            if mode.is_backward:
                return {"dx": spread(xp, given["dy"] / counts, axes)}
            return {"y": window_sums(xp, x, axes) / counts}
        source = padded(xp, x, axes, -math.inf)
        y = xp.full((*x.shape[:2], *steps(axes)), -math.inf, x.dtype)
        for tap in taps(axes):
            xp.maximum(y, source[tap], out=y)
        if not mode.is_backward:
            return {"y": xp.where(xp.isinf(y), 0, y) if self.has_empty_window else y}
        dx = canvas(xp, x, axes)
        for tap in taps(axes):
            dx[tap] += given["dy"] * (source[tap] == y)
        return {"dx": dx[interior(axes)]}

    def _counts(self, xp: ArrayModule, x: Array) -> Array:
        """The divisor of each window's average."""
        counted = xp.ones(x.shape[2:], x.dtype)
        if self.pool_mode != "avg_include_padding":
            return xp.maximum(window_sums(xp, counted, self.axes), 1)
        stated = super().axes
        axes = [
            replace(full, size=axis.padded, pad=0, pad_end=full.pad_end - axis.pad_end)
            for axis, full in zip(stated, self.axes, strict=True)
        ]
        return window_sums(xp, canvas(xp, counted, stated, 1.0), axes)
