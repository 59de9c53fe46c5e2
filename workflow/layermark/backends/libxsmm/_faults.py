"""Convolutions that LIBXSMM 1.17 accepts and then gets wrong. It was tuned for ResNet's shapes.

Verification would catch a wrong result, but some of these write outside their tensors. The
thresholds are those by which libxsmm_dnn_convolution.c picks its loops.
"""

import math
from dataclasses import dataclass

from layermark.core.axes import Mode
from layermark.layers.convolution import Convolution

_MOST_BLOCKS = 1024  # of one sum: their addresses go in an array of this size on the stack


@dataclass(frozen=True)
class Faults:
    layer: Convolution
    form: str
    threads: int
    blocks: tuple[int, int]  # how many channels of x, and of y, lie together

    def first(self, mode: Mode) -> str | None:
        """What is special about this pass, if the library is not to be trusted with it."""
        passes = {Mode.BACKWARD_DATA: self._data, Mode.BACKWARD_WEIGHTS: self._weights}
        faults = passes.get(mode, self._forward)()
        return next(filter(faults.get, faults), None)

    @property
    def _is_pointwise(self) -> bool:
        return self.layer.window == (1, 1)

    @property
    def _is_strided(self) -> bool:
        return max(self.layer.along_axes("stride")) > 1

    @property
    def _pads_itself(self) -> bool:
        return self.form != "halo" and any(self.layer.along_axes("pad"))

    def _padding(self) -> dict[str, bool]:
        pads = self.layer.along_axes("pad")
        packs = self._is_strided and self.layer.num_output > 512
        overlooks = self._is_pointwise and (self.form == "halo" or packs)
        return {
            "a padded 1x1 kernel": overlooks and any(pads),
            "padding on one axis": self._pads_itself and not all(pads),
        }

    def _image_loops(self, summed_blocks: int) -> dict[str, bool]:
        """The forward pass and the data gradient have them alike."""
        layer, is_dense = self.layer, not self._is_strided
        rows, columns = layer.output_shape[2:]
        blocks = summed_blocks if self._is_pointwise else 2 * math.prod(layer.window)
        return {
            "a sum over so many taps or blocks of channels": blocks > _MOST_BLOCKS,
            "a 1x1 kernel on 56 columns and few rows": (
                self._is_pointwise and is_dense and columns == 56 and 1 < rows <= 14
            ),
        }

    def _forward(self) -> dict[str, bool]:
        layer = self.layer
        lacks_barrier = self.form == "nhwc" and layer.n % self.threads != 0
        return {
            **self._padding(),
            **self._image_loops(layer.c // self.blocks[0]),
            "padding in nhwc, if threads share an image": self._pads_itself and lacks_barrier,
        }

    def _data(self) -> dict[str, bool]:
        layer, axes = self.layer, self.layer.axes
        keeps_size = not self._is_strided and all(2 * a.pad == a.kernel - 1 for a in axes)
        takes_plain_loops = any(a.kernel > 1 and a.stride > 1 for a in axes)
        is_direct = self.form == "halo" and not takes_plain_loops
        return {
            **self._image_loops(layer.num_output // self.blocks[1]),
            "a data gradient whose padding changes the size": is_direct and not keeps_size,
            "the data gradient of a one-row kernel on 28 columns": (
                is_direct and (axes[0].kernel, axes[1].steps) == (1, 28)
            ),
        }

    def _weights(self) -> dict[str, bool]:
        layer = self.layer
        rows, columns = axes = layer.axes
        is_small = rows.steps <= 7 and columns.steps <= 10
        is_resnets = (rows.stride, columns.stride, layer.num_output) == (2, 2, 512)
        skips_rim = is_small and not is_resnets and all((a.kernel, a.pad) == (3, 1) for a in axes)
        has_other_rim = self._is_strided or 1 in (rows.steps, columns.steps)
        packs = self._is_pointwise and self._is_strided and layer.num_output >= 2048
        packs_evenly = is_small and all(a.size == a.steps * a.stride for a in axes)
        pairs_rows = (rows.kernel, columns.steps) == (1, 56)
        rows_adjoin = self._is_pointwise and not self._is_strided and rows.steps % 2 == 0
        swaps_strides = rows.steps > 28 or columns.steps >= 56
        joins_rows = self._is_pointwise and rows.stride == 1
        return {
            **self._padding(),
            "a weight gradient with two different strides": (
                rows.stride != columns.stride and (swaps_strides or joins_rows)
            ),
            "a small 3x3 weight gradient with one image for each thread": (
                skips_rim and has_other_rim and layer.n == self.threads
            ),
            "a small strided 1x1 weight gradient with 2048 outputs or more": (
                packs and rows.steps <= 7 and not packs_evenly
            ),
            "the weight gradient of a one-row kernel on 56 columns": pairs_rows and not rows_adjoin,
            "a weight gradient of so tall an image": (
                rows.steps > _MOST_BLOCKS and columns.steps < 56
            ),
            "a weight gradient with padding in nhwc": self._pads_itself and self.form == "nhwc",
        }
