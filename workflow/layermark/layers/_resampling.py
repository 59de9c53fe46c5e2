"""What pad and resize share: along each axis, an output is a weighted sum of a few inputs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from layermark.core.tensors import Array, ArrayModule


class Taps(NamedTuple):
    """A sparse matrix, in NumPy: each output's row holds positions in the input, and weights."""

    positions: Array
    weights: Array
    input_size: int

    @classmethod
    def picking(cls, positions: Array, input_size: int) -> "Taps":
        return cls(positions[:, None], np.ones((len(positions), 1)), input_size)

    def transposed(self) -> "Taps":
        """For the gradient. Short rows are filled with weights of zero."""
        outputs, columns = np.nonzero(self.weights)
        order = np.argsort(self.positions[outputs, columns], kind="stable")
        outputs, columns = outputs[order], columns[order]
        rows = self.positions[outputs, columns]
        places = np.arange(len(rows)) - np.searchsorted(rows, rows)
        shape = (self.input_size, places.max() + 1)
        positions, weights = np.zeros(shape, np.int64), np.zeros(shape)
        positions[rows, places], weights[rows, places] = outputs, self.weights[outputs, columns]
        return Taps(positions, weights, len(self.positions))


def resampled(xp: ArrayModule, x: Array, each_axis: Sequence[Taps]) -> Array:
    """Along the axes of the image."""
    for axis, (positions, weights, _) in enumerate(each_axis, 2):
        shape = (-1, *[1] * (x.ndim - axis - 1))
        x = sum(
            xp.take(x, xp.asarray(at), axis=axis) * xp.asarray(share, x.dtype).reshape(shape)
            for at, share in zip(positions.T, weights.T, strict=True)
        )
    return x
