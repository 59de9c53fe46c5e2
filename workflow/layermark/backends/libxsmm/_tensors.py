"""Tensors in any layout, each described by where its elements lie in a buffer."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from layermark.backends.libxsmm._api import CONSTANTS, DataLayout
from layermark.core.axes import Layout
from layermark.core.tensors import Array, Shape
from layermark.devices.host import page_aligned

_MARGIN = 4096  # bytes at each end of a buffer, where a stray write shows
_PIECE = 1 << 16  # elements moved at a time

Halo = tuple[int, int]  # the rows above and below each image, and the columns on each side


@dataclass(frozen=True, eq=False)
class Placement:
    """Element [i, ...] lies at `outer[i] + inner[...]`. Other cells are a halo, or padding."""

    outer: Array
    inner: Array
    cells: int

    @classmethod
    def plain(cls, shape: Shape, layout: Layout = Layout.NCHW) -> Self:
        channels, pixels = math.prod(shape[1:2]), math.prod(shape[2:])
        block = {"nchw": 1, "nhwc": channels, "nc1hwc0": 16}[layout.value]
        blocks, lanes = np.divmod(np.arange(channels)[:, None], block)
        inner = (blocks * pixels + np.arange(pixels)) * block + lanes
        image = -(-channels // block) * block * pixels
        return cls(np.arange(shape[0]) * image, inner.reshape(shape[1:]), shape[0] * image)

    @classmethod
    def described(cls, layout: DataLayout, axes: str, halo: Halo) -> Self:
        """`axes` is NCHW or KCRS. The library lists a blocked axis once for each of its parts."""
        offsets = {CONSTANTS[f"TENSOR_DIMTYPE_{axis}"]: np.zeros(1, np.int64) for axis in axes}
        cells = 1
        for at in range(layout.num_dims):
            axis, size = layout.dim_type[at], layout.dim_size[at]
            offsets[axis] = np.add.outer(np.arange(size) * cells, offsets[axis]).ravel()
            cells *= size
        outer, channels, *image = offsets.values()
        rows, columns = (each[rim : len(each) - rim] for each, rim in zip(image, halo, strict=True))
        return cls(outer, channels[:, None, None] + rows[:, None] + columns, cells)

    def with_inner(self, inner: Array) -> Self:
        return replace(self, inner=inner)

    def matches(self, other: Self) -> bool:
        same_inner = self.cells == other.cells and np.array_equal(self.inner, other.inner)
        return same_inner and np.array_equal(self.outer, other.outer)


class Buffer:
    """Zeroed, and aligned to a page."""

    def __init__(self, cells: int, dtype: np.dtype[Any]) -> None:
        size = cells * dtype.itemsize
        self._bytes = page_aligned(size + 2 * _MARGIN)
        self._bytes[:] = 0
        self.values: Array = self._bytes[_MARGIN : _MARGIN + size].view(dtype)
        self.address: int = self.values.ctypes.data

    def nonzero_bytes(self) -> int:
        return int(np.count_nonzero(self._bytes))


class Stored:
    def __init__(self, placement: Placement, dtype: np.dtype[Any]) -> None:
        self.placement, self.dtype = placement, dtype
        self.buffer = Buffer(placement.cells, dtype)
        self.shape = (len(placement.outer), *placement.inner.shape)

    def _pieces(self) -> Iterator[tuple[slice, Array]]:
        outer, inner = self.placement.outer, self.placement.inner
        step = max(1, _PIECE // inner.size)
        for first in range(0, len(outer), step):
            piece = slice(first, first + step)
            yield piece, np.add.outer(outer[piece], inner)

    def poison(self) -> None:
        self.write(np.broadcast_to(np.array(np.nan, self.dtype), self.shape))

    def write(self, array: Array) -> None:
        for piece, cells in self._pieces():
            self.buffer.values[cells] = array[piece]

    def read(self) -> Array:
        """All NaN unless every other cell is still zero, as a next layer needs its halo."""
        array = np.empty(self.shape, self.dtype)
        for piece, cells in self._pieces():
            array[piece] = self.buffer.values[cells]
        if np.count_nonzero(array.view(np.uint8)) != self.buffer.nonzero_bytes():
            array[...] = np.nan
        return array
