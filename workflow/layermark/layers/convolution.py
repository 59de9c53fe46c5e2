"""Convolution: cross-correlation, true convolution and transposed convolution."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import iadd
from typing import Annotated, Any, Self

from layermark.core.axes import Mode
from layermark.core.errors import BadKey
from layermark.core.layer import Count, Layer, Margin
from layermark.core.tensors import Array, ArrayModule, Arrays, Input, Output, Shape
from layermark.core.values import choice
from layermark.layers._quantised import Quantised
from layermark.layers._weighted import Weighted
from layermark.layers._windows import Axis, Index, Windowed, canvas, interior, padded, steps, taps
from layermark.layers.activation import Activation

# Taps are unrolled until a matrix product is this deep: enough for BLAS, and small in memory.
_PRODUCT_DEPTH = 512

_FUSED = {"relu": "relu", "relu6": "clipped_relu"}
_PAST_SIX = 16.0  # a scale of x at which outputs reach the ceiling, so that a missing one shows


@dataclass(frozen=True, kw_only=True)
class Convolution(Windowed, Weighted):
    kind = "convolution"
    axis_keys = (*Windowed.axis_keys, "dilation")
    examples = (
        "n=2 c=3 h=9 w=11 num_output=8 kernel_size=3 pad=1",
        "n=2 c=16 h=12 w=12 num_output=32 kernel_size=3 pad=1 requantize=false",
        "n=3 c=16 h=8 w=7 num_output=24 kernel_size=1 bias=true scale_mode=per_channel",
        "n=2 c=4 h=12 w=9 num_output=5 kernel_size_h=5 kernel_size_w=2 stride_h=2 pad_h=2"
        " conv_mode=convolution",
        "n=2 c=6 h=10 w=13 num_output=9 kernel_size=3 groups=3 dilation_w=2 stride_w=3 pad_w=1"
        " bias=true zero_points=both",
        "n=2 c=4 h=6 w=5 num_output=8 kernel_size=2 bias=true",
        "n=2 c=8 h=7 w=7 num_output=8 kernel_size=3 groups=8 pad=1 zero_points=data",
        "n=1 c=5 h=4 w=4 num_output=3 kernel_size=1 pad=3 stride=2",
        "n=2 c=3 h=8 w=10 num_output=4 kernel_size=3 stride=2 pad_mode=same zero_points=data"
        " requantize=false",
        "n=2 c=6 h=5 w=4 num_output=4 kernel_size_h=3 kernel_size_w=4 stride=2 pad=1 groups=2"
        " output_pad_h=1 conv_mode=transpose bias=true",
        "n=2 c=16 h=7 w=6 num_output=8 kernel_size=3 pad=1 bias=true fuse=relu zero_points=data"
        " scale_mode=per_channel",
        "n=2 c=3 h=6 w=9 num_output=5 kernel_size=2 stride=2 fuse=relu",
        "n=2 c=8 h=5 w=6 num_output=16 kernel_size=1 bias=true fuse=relu6",
        "n=2 c=4 d=7 h=4 w=5 num_output=6 kernel_size=2 kernel_size_w=3 stride_d=2 pad_d=1"
        " dilation_d=2 groups=2 conv_mode=convolution bias=true",
        "n=2 c=3 d=3 h=2 w=4 num_output=5 kernel_size=2 kernel_size_d=3 stride_d=2 pad_d=1"
        " output_pad_d=1 conv_mode=transpose",
        "n=1 c=8 d=3 h=5 w=4 num_output=8 kernel_size=3 pad=1 bias=true fuse=relu",
    )

    conv_mode: Annotated[
        str, choice("cross_correlation", "convolution", "transpose", transposed="transpose")
    ] = "cross_correlation"
    """`convolution` flips the filter, and `transpose` is a transposed convolution."""
    groups: Count = 1
    """The number of channel groups. With `c` of them, the convolution is depthwise."""
    dilation_d: Count = 1
    dilation_h: Count = 1
    dilation_w: Count = 1
    """The distance between the filter's taps."""
    output_pad_d: Margin = 0
    output_pad_h: Margin = 0
    output_pad_w: Margin = 0
    """What is added to the output's size, in a transposed convolution."""
    fuse: Annotated[str, choice("none", *_FUSED)] = "none"
    """An activation that runs in the same call as the convolution and its bias."""

    @property
    def has_algorithms(self) -> bool:
        return True

    @property
    def activation(self) -> Activation | None:
        """The layer that is fused with this one."""
        if self.fuse == "none":
            return None
        shape: dict[str, Any] = dict(zip(self.shape_keys, self.output_shape, strict=True))
        return Activation(**shape, activation_mode=_FUSED[self.fuse])

    @property
    def in_int8(self) -> Quantised:
        return Quantised(replace(self, fuse="none"), self.fuse)

    @property
    def modes(self) -> tuple[Mode, ...]:
        return (Mode.INFERENCE, Mode.FORWARD) if self.activation else super().modes

    def parts(self, mode: Mode) -> list[tuple[Layer, Mode]]:
        if not self.activation:
            return []
        return [(replace(self, fuse="none"), mode), (self.activation, mode)]

    def inputs(self, mode: Mode) -> dict[str, Input]:
        inputs = super().inputs(mode)
        if self.fuse == "relu6":
            inputs["x"] = replace(inputs["x"], scale=_PAST_SIX)
        return inputs

    def outputs(self, mode: Mode) -> dict[str, Output]:
        outputs = super().outputs(mode)
        if self.fuse == "relu6":
            outputs["y"] = replace(outputs["y"], typical=_PAST_SIX * outputs["y"].typical)
        return outputs

    @property
    def is_transposed(self) -> bool:
        return self.conv_mode == "transpose"

    @property
    def axes(self) -> tuple[Axis, ...]:
        """The window's way over the input or, in a transposed convolution, over the output."""
        axes = super().axes
        if not self.is_transposed:
            return axes
        return tuple(
            replace(a, size=(a.size - 1) * a.stride + a.span - a.pad - a.pad_end + extra)
            for a, extra in zip(axes, self.along_axes("output_pad"), strict=True)
        )

    @cached_property
    def output_shape(self) -> Shape:
        sizes = (axis.size if self.is_transposed else axis.steps for axis in self.axes)
        return (self.n, self.num_output, *sizes)

    @property
    def weights_shape(self) -> Shape:
        if self.is_transposed:
            return (self.c, self.num_output // self.groups, *self.window)
        return (self.num_output, self.c // self.groups, *self.window)

    def terms(self, mode: Mode) -> int:
        if mode is Mode.BACKWARD_WEIGHTS:
            positions = self.input_shape if self.is_transposed else self.output_shape
            return self.n * math.prod(positions[2:])
        channels = self.num_output if mode is Mode.BACKWARD_DATA else self.c
        return channels // self.groups * math.prod(self.window)

    def settled(self) -> Self:
        for key, channels in (("c", self.c), ("num_output", self.num_output)):
            if channels % self.groups:
                raise BadKey("groups", f"groups={self.groups} does not divide {key}={channels}")
        extras = self.along_axes("output_pad")
        for name, axis, extra in zip(self.image_keys, self.axes, extras, strict=True):
            if extra and not self.is_transposed:
                raise BadKey(f"output_pad_{name}", "output_pad needs conv_mode=transpose")
            if extra >= axis.stride:
                raise BadKey(f"output_pad_{name}", "output_pad must be less than the stride")
            if axis.size < 1:
                raise BadKey(f"pad_{name}", f"the padding leaves no output along {name}")
        if self.is_transposed and self.pad_mode in ("ceil", "same"):
            raise BadKey("pad_mode", "a transposed convolution takes explicit padding only")
        return Weighted.settled(super().settled())

    def reference(self, xp: ArrayModule, mode: Mode, given: Arrays) -> Arrays:
        correlation = _Correlation(xp, self.axes, self.groups)
        passes: list[Callable[[Array, Array], Array]] = [correlation.forward, correlation.adjoint]
        forward, adjoint = reversed(passes) if self.is_transposed else passes
        if mode is Mode.BACKWARD_WEIGHTS:
            pair = (given["dy"], given["x"]) if self.is_transposed else (given["x"], given["dy"])
            dw = correlation.weights_gradient(*pair).reshape(self.weights_shape)
            return {"dw": self.as_correlation(dw)} | self.bias_gradient(given)
        weights = self.as_correlation(given["w"])
        if mode is Mode.BACKWARD_DATA:
            return {"dx": adjoint(given["dy"], weights)}
        y = self.with_bias(forward(given["x"], weights), given)
        return self.activation.reference(xp, mode, {"x": y}) if self.activation else {"y": y}

    def as_correlation(self, weights: Array) -> Array:
        """A true convolution is a cross-correlation with the filter flipped, and vice versa."""
        backwards = (slice(None, None, -1) for _ in self.window)
        return weights[..., *backwards] if self.conv_mode == "convolution" else weights


@dataclass(frozen=True)
class _Correlation:
    """Cross-correlation and its two gradients as matrix products, a few taps at a time.

    Channels come first inside, so that each group is one product over the whole batch.
    """

    xp: ArrayModule
    axes: tuple[Axis, ...]
    groups: int

    def forward(self, x: Array, weights: Array) -> Array:
        products = (self._filters(weights, batch) @ columns for batch, columns in self._columns(x))
        y = reduce(iadd, products)
        return self.xp.reshape(y, (-1, len(x), *steps(self.axes))).swapaxes(0, 1)

    def adjoint(self, y: Array, weights: Array) -> Array:
        channels, rows = weights.shape[1] * self.groups, self._rows(y)
        like = self.xp.empty((channels, len(y), *(0 for _ in self.axes)), y.dtype)
        x = canvas(self.xp, like, self.axes)
        for batch, indices in self._tap_batches(channels):
            columns = self._filters(weights, batch).swapaxes(1, 2) @ rows
            columns = columns.reshape(channels, len(indices), len(y), *steps(self.axes))
            for position, tap in enumerate(indices):
                x[tap] += columns[:, position]
        return x[interior(self.axes)].swapaxes(0, 1)

    def weights_gradient(self, x: Array, y: Array) -> Array:
        rows, shape = self._rows(y), (y.shape[1], x.shape[1] // self.groups, -1)
        parts = [(rows @ columns.swapaxes(1, 2)).reshape(shape) for _, columns in self._columns(x)]
        return self.xp.concatenate(parts, axis=2)

    def _tap_batches(self, channels: int) -> Iterator[tuple[slice, list[Index]]]:
        indices, length = list(taps(self.axes)), max(1, _PRODUCT_DEPTH // channels)
        for first in range(0, len(indices), length):
            batch = slice(first, first + length)
            yield batch, indices[batch]

    def _columns(self, x: Array) -> Iterator[tuple[slice, Array]]:
        source = x.swapaxes(0, 1)
        if any(axis.padded > axis.size for axis in self.axes):
            source = padded(self.xp, source, self.axes)
        positions = len(x) * math.prod(steps(self.axes))
        for batch, indices in self._tap_batches(len(source)):
            met = [source[tap] for tap in indices]
            columns = self.xp.stack(met, axis=1) if met[1:] else self.xp.ascontiguousarray(met[0])
            yield batch, columns.reshape(self.groups, -1, positions)

    def _rows(self, y: Array) -> Array:
        return y.swapaxes(0, 1).reshape(self.groups, y.shape[1] // self.groups, -1)

    def _filters(self, weights: Array, batch: slice) -> Array:
        chosen = weights.reshape(*weights.shape[:2], -1)[:, :, batch]
        # A strided operand would keep the product away from BLAS.
        chosen = self.xp.ascontiguousarray(chosen)
        return chosen.reshape(self.groups, len(weights) // self.groups, -1)
