"""Sliding windows: the geometry that convolution, pooling and LRN share."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from types import EllipsisType
from typing import Annotated, Any, ClassVar, Self

from layermark.core.errors import BadKey
from layermark.core.layer import Count, Layer, Margin
from layermark.core.tensors import Array, ArrayModule, Shape
from layermark.core.values import choice

Index = tuple[EllipsisType | slice, ...]


@dataclass(frozen=True)
class Axis:
    """A window's way along one axis."""

    size: int
    kernel: int
    stride: int = 1
    pad: int = 0
    pad_end: int = 0
    dilation: int = 1

    @property
    def span(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    @property
    def padded(self) -> int:
        return self.pad + self.size + self.pad_end

    @property
    def steps(self) -> int:
        return (self.padded - self.span) // self.stride + 1

    @property
    def steps_rounded_up(self) -> int:
        return -((self.span - self.padded) // self.stride) + 1

    @property
    def last_start(self) -> int:
        """Where the last window begins, counted from the first real element."""
        return (self.steps - 1) * self.stride - self.pad

    def reaching(self, steps: int) -> Self:
        """With as much more padding at the end as it takes to fit `steps` windows."""
        needed = (steps - 1) * self.stride + self.span - self.size - self.pad
        return replace(self, pad_end=max(self.pad_end, needed))

    def rounded_up(self) -> Self:
        """PyTorch's rule: keep a partial last window, unless it would begin in the padding."""
        partial = self.reaching(self.steps_rounded_up)
        return partial if partial.last_start < self.size else self

    def same(self) -> Self:
        """Padded to give ceil(size / stride) windows; an odd cell goes to the end."""
        total = self.reaching(-(-self.size // self.stride)).pad_end
        return replace(self, pad=total // 2, pad_end=total - total // 2)


def steps(axes: Sequence[Axis]) -> Shape:
    return tuple(axis.steps for axis in axes)


def taps(axes: Sequence[Axis]) -> Iterator[Index]:
    """For each position in the window, the elements of the padded array that it meets."""

    def meets(axis: Axis, tap: int) -> slice:
        first = tap * axis.dilation
        return slice(first, first + (axis.steps - 1) * axis.stride + 1, axis.stride)

    for position in itertools.product(*(range(axis.kernel) for axis in axes)):
        yield (..., *map(meets, axes, position))


def interior(axes: Sequence[Axis]) -> Index:
    return (..., *(slice(axis.pad, axis.pad + axis.size) for axis in axes))


def canvas(xp: ArrayModule, like: Array, axes: Sequence[Axis], fill: float = 0.0) -> Array:
    """A padded array full of `fill`, with the leading axes and the type of `like`."""
    shape = (*like.shape[: -len(axes)], *(axis.padded for axis in axes))
    return xp.full(shape, fill, like.dtype)


def padded(xp: ArrayModule, x: Array, axes: Sequence[Axis], fill: float = 0.0) -> Array:
    result = canvas(xp, x, axes, fill)
    result[interior(axes)] = x
    return result


def window_sums(xp: ArrayModule, x: Array, axes: Sequence[Axis]) -> Array:
    source = padded(xp, x, axes)
    sums = xp.zeros((*x.shape[: -len(axes)], *steps(axes)), x.dtype)
    for tap in taps(axes):
        sums += source[tap]
    return sums


def spread(xp: ArrayModule, y: Array, axes: Sequence[Axis]) -> Array:
    """The adjoint of `window_sums`: each value is added to every element of its window."""
    sums = canvas(xp, y, axes)
    for tap in taps(axes):
        sums[tap] += y
    return sums[interior(axes)]


@dataclass(frozen=True, kw_only=True)
class Windowed(Layer):
    """A layer whose window slides over height and width and, if it has one, depth."""

    needs_image = True
    follows: ClassVar[Mapping[str, str]] = {f"pad_{axis}_end": f"pad_{axis}" for axis in "dhw"}
    axis_keys: ClassVar[tuple[str, ...]] = ("kernel_size", "stride", "pad", "pad_end")  # as in Axis

    kernel_size_d: Count
    kernel_size_h: Count
    kernel_size_w: Count
    """The size of the window."""
    stride_d: Count = 1
    stride_h: Count = 1
    stride_w: Count = 1
    """The step from one window to the next."""
    pad_d: Margin = 0
    pad_h: Margin = 0
    pad_w: Margin = 0
    """The padding before the first element."""
    pad_d_end: Margin
    pad_h_end: Margin
    pad_w_end: Margin
    """The padding after the last element."""
    pad_mode: Annotated[str, choice("floor", "ceil", "same", "valid")] = "floor"
    """`ceil` keeps a partial last window, by PyTorch's rule. `same` and `valid` set the padding."""

    @property
    def axes(self) -> tuple[Axis, ...]:
        return tuple(map(Axis, self.input_shape[2:], *map(self.along_axes, self.axis_keys)))

    @property
    def window(self) -> Shape:
        return self.along_axes("kernel_size")

    def with_padding_of(self, axes: Sequence[Axis]) -> Self:
        keys: dict[str, Any] = {"pad_mode": "floor"}
        for name, axis in zip(self.image_keys, axes, strict=True):
            keys |= {f"pad_{name}": axis.pad, f"pad_{name}_end": axis.pad_end}
        return replace(self, **keys)

    def settled(self) -> Self:
        """Turns `pad_mode` into explicit padding."""
        axes = self.axes
        if self.pad_mode in ("same", "valid") and any(a.pad or a.pad_end for a in axes):
            raise BadKey("pad_mode", f"pad_mode={self.pad_mode} sets the padding; leave pad out")
        if self.pad_mode == "same":
            axes = tuple(axis.same() for axis in axes)
        if self.pad_mode == "ceil":
            axes = tuple(axis.rounded_up() for axis in axes)
        for name, axis in zip(self.image_keys, axes, strict=True):
            if axis.steps < 1:
                raise BadKey(
                    f"kernel_size_{name}",
                    f"the kernel spans {axis.span} along {name}, "
                    f"but the input is only {axis.padded} with its padding",
                )
        return self if self.pad_mode == "floor" else self.with_padding_of(axes)
