"""Converting between layouts, as the library's copies and transposes of tiles."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from layermark.backends.libxsmm._library import Xsmm
from layermark.backends.libxsmm._team import calls
from layermark.backends.libxsmm._tensors import Placement, Stored
from layermark.core.tensors import Array

_LONGEST = 256  # of a tile's sides: it stays in cache, and one image gives work to many threads


class _Matrices(NamedTuple):
    """Element (m, i, j) lies at `starts[m] + axes[0][i] + axes[1][j]`."""

    starts: Array
    axes: tuple[Array, Array]

    @property
    def contiguous(self) -> int:
        """The axis along which the library is to step by one."""
        return 0 if self._first_step(0) == 1 and self._first_step(1) != 1 else 1

    def step(self, axis: int) -> int:
        return 1 if axis == self.contiguous else self._first_step(axis)

    def _first_step(self, axis: int) -> int:
        return int(np.diff(self.axes[axis][:2]).sum())

    def breaks(self, axis: int) -> Array:
        return (np.diff(self.axes[axis]) != self.step(axis)) | (self.step(axis) < 0)


def copy_calls(xsmm: Xsmm, source: Stored, target: Stored) -> Array:
    read, written = _as_matrices(source.placement, target.placement)
    (rows, heights), (columns, widths) = (
        _runs(read.breaks(axis) | written.breaks(axis)) for axis in (0, 1)
    )
    size, sides = source.dtype.itemsize, (heights[:, None], widths)

    def addresses(tensor: Stored, matrices: _Matrices) -> Array:
        corners = np.add.outer(matrices.axes[0][rows], matrices.axes[1][columns])
        return tensor.buffer.address + size * np.add.outer(matrices.starts, corners)

    def leading(matrices: _Matrices) -> Array:
        return np.maximum(matrices.step(1 - matrices.contiguous), sides[matrices.contiguous])

    function = "libxsmm_matcopy" if read.contiguous == written.contiguous else "libxsmm_otrans"
    return calls(
        xsmm.address(function),
        *(addresses(target, written), addresses(source, read), size),
        *(sides[read.contiguous], sides[1 - read.contiguous], leading(read), leading(written)),
    )


def _as_matrices(source: Placement, target: Placement) -> list[_Matrices]:
    """Channels by pixels for each image; or else one matrix, with a row for each image."""
    images = [each for each in map(_channels_by_pixels, (source, target)) if each]
    if len(images) == 2:
        return images
    order = np.argsort(source.inner, axis=None)
    origin = np.zeros(1, np.int64)
    return [_Matrices(origin, (p.outer, p.inner.ravel()[order])) for p in (source, target)]


def _channels_by_pixels(placement: Placement) -> _Matrices | None:
    image = placement.inner.reshape(len(placement.inner), -1)
    channels, pixels = image[:, 0], image[0] - image[0, 0]
    if len(pixels) > 1 and np.array_equal(image, np.add.outer(channels, pixels)):
        return _Matrices(placement.outer, (channels, pixels))
    return None


def _runs(breaks: Array) -> tuple[Array, Array]:
    """Where each stretch between breaks begins, and its length."""
    count = len(breaks) + 1
    edges = [0, *(np.flatnonzero(breaks) + 1), count]
    firsts = np.array([at for ends in pairwise(edges) for at in range(*ends, _LONGEST)])
    return firsts, np.diff(firsts, append=count)
