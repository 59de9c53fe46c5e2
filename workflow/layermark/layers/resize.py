"""Resize: output cell o lies at (o + 0.5) * input size / output size - 0.5. No antialiasing."""

import math
from dataclasses import dataclass, replace
from typing import Annotated, Any, Self

import numpy as np

from layermark.core.axes import Mode
from layermark.core.errors import BadKey
from layermark.core.layer import Layer
from layermark.core.tensors import Arithmetic, ArrayModule, Arrays, Input, Output, Shape
from layermark.core.values import choice, parse_key, real, whole
from layermark.layers._resampling import Taps, resampled

_Size = Annotated[int | None, whole(1)]
_MODE = choice("nearest", "bilinear", linear="bilinear", trilinear="bilinear")


@dataclass(frozen=True, kw_only=True)
class Resize(Layer):
    kind = "resize"
    is_channelwise = True
    needs_image = True
    examples = (
        "n=2 c=16 h=3 w=5",
        "n=2 c=3 h=7 w=4 output_size_h=3 output_size_w=9",
        "n=2 c=5 h=4 w=3 resize_mode=bilinear",
        "n=2 c=3 d=3 h=9 w=4 output_size=5 resize_mode=bilinear",
    )

    resize_mode: Annotated[str, _MODE] = "nearest"
    """`nearest` is PyTorch's `nearest-exact`. In 3-D, `bilinear` is trilinear."""
    scale_factor: Annotated[float, real("above 0 and up to 1024", lambda s: 0 < s <= 1024)] = 2.0
    """The output's size over the input's."""
    output_size_d: _Size = None
    output_size_h: _Size = None
    output_size_w: _Size = None
    """The output's size, in place of `scale_factor`."""

    @property
    def output_shape(self) -> Shape:
        return (self.n, self.c, *self.along_axes("output_size"))

    @classmethod
    def _completed(cls, values: dict[str, Any]) -> dict[str, Any]:
        sizes = (f"output_size_{axis}" for axis in ("dhw" if "d" in values else "hw"))
        if all(key in values for key in ("scale_factor", *sizes)):
            raise BadKey("scale_factor", "output_size sets every axis; leave scale_factor out")
        return super()._completed(values)

    def settled(self) -> Self:
        """Turns `scale_factor` into the output's sizes."""
        keys: dict[str, Any] = {"scale_factor": Resize.scale_factor}
        for name, stated in zip(self.image_keys, self.along_axes("output_size"), strict=True):
            if not (size := stated or math.floor(getattr(self, name) * self.scale_factor + 1e-9)):
                raise BadKey("scale_factor", f"scale_factor leaves no output along {name}")
            key = f"output_size_{name}"
            keys[key] = parse_key(key, str(size), self.parsers()[key])
        return replace(self, **keys)

    def inputs(self, mode: Mode) -> dict[str, Input]:
        return (
            {"dy": Input(self.output_shape)} if mode.is_backward else {"x": Input(self.input_shape)}
        )

    def outputs(self, mode: Mode) -> dict[str, Output]:
        if self.resize_mode == "nearest" and not mode.is_backward:
            return {"y": Output(self.output_shape, arithmetic=Arithmetic.EXACT)}
        sizes = zip(self.input_shape[2:], self.output_shape[2:], strict=True)
        terms = math.prod(math.ceil(new / old) for old, new in sizes) if mode.is_backward else 1
        if self.resize_mode == "bilinear":
            # Libraries take the weights from float32 coordinates, whose rounding grows with them.
            terms = terms * self._corners + sum(size**2 for size in self.input_shape[2:])
        name, shape = ("dx", self.input_shape) if mode.is_backward else ("y", self.output_shape)
        return {name: Output(shape, arithmetic=Arithmetic.SUMS, terms=terms, typical=0.25)}

    @property
    def _corners(self) -> int:
        return 1 << len(self.image_keys)

    def flops(self, mode: Mode) -> int:
        per_output = 2 * self._corners if self.resize_mode == "bilinear" else int(mode.is_backward)
        return math.prod(self.output_shape) * per_output

    def reference(self, xp: ArrayModule, mode: Mode, given: Arrays) -> Arrays:
        taps = list(map(self._taps, self.input_shape[2:], self.output_shape[2:]))
        if mode.is_backward:
            return {"dx": resampled(xp, given["dy"], [each.transposed() for each in taps])}
        return {"y": resampled(xp, given["x"], taps)}

    def _taps(self, old: int, new: int) -> Taps:
        centres = (
            2 * np.arange(new) + 1
        ) * old  # over 2 * new: in integers, so that ties are exact
        if self.resize_mode == "nearest":
            return Taps.picking(centres // (2 * new), old)
        before, remainder = np.divmod(centres - new, 2 * new)
        share = remainder / (2 * new)
        positions = np.stack([before, before + 1], axis=1).clip(0, old - 1)
        return Taps(positions, np.stack([1 - share, share], axis=1), old)
