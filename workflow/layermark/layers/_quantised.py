"""A convolution or a fully connected layer in int8.

    accumulator = sum((x - x_zero) * (w - w_zero)) + b        padding counts as x_zero
    y = saturate(round(scale * accumulator) + y_zero)

`scale` is the product of x's step and w's, over y's.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from layermark.core.axes import Mode
from layermark.core.format import F32, INT32
from layermark.core.tensors import Arithmetic, ArrayModule, Arrays, Input, Output, Role, Shape

# Seven bits each: without VNNI, a CPU sums pairs of products in 16 bits, and would saturate.
# x is positive, and so is the same number in int8 and in uint8.
_LARGEST_X, _LARGEST_W = 127, 63
_SPREAD = 100  # of y at the largest scale, so that some outputs saturate
SIX = 96  # where relu6 ends: y's step is 1/16


class ZeroPoints(NamedTuple):
    x: int = 0
    w: int = 0
    y: int = 0


_ZERO_POINTS = {"none": ZeroPoints(), "data": ZeroPoints(61, 0, -9), "both": ZeroPoints(61, 3, -9)}


class Quantisable(Protocol):
    """What the int8 form needs of a layer with weights."""

    @property
    def num_output(self) -> int: ...
    @property
    def bias(self) -> bool: ...
    @property
    def requantize(self) -> bool: ...
    @property
    def scale_mode(self) -> str: ...
    @property
    def zero_points(self) -> str: ...
    @property
    def input_shape(self) -> Shape: ...
    @property
    def weights_shape(self) -> Shape: ...
    @property
    def output_shape(self) -> Shape: ...
    @property
    def unit_image(self) -> Shape: ...
    def terms(self, mode: Mode) -> int: ...
    def reference(self, xp: ArrayModule, mode: Mode, given: Arrays) -> Arrays: ...


@dataclass(frozen=True)
class Quantised:
    layer: Quantisable  # without its activation
    fuse: str = "none"

    @property
    def zero(self) -> ZeroPoints:
        points = _ZERO_POINTS[self.layer.zero_points]
        return points if self.layer.requantize else points._replace(y=0)

    def inputs(self, mode: Mode) -> dict[str, Input]:
        layer = self.layer
        x_size = _LARGEST_X / math.sqrt(12 if self.zero.x else 3)  # root mean squares
        sum_size = x_size * _LARGEST_W * math.sqrt(layer.terms(mode) / 3)
        given = {
            "x": Input(layer.input_shape, scale=_LARGEST_X, positive=True),
            "w": Input(layer.weights_shape, Role.WEIGHTS, scale=_LARGEST_W),
        }
        if layer.bias:
            given["b"] = Input((layer.num_output,), Role.WEIGHTS, scale=sum_size, format=INT32)
        if layer.requantize:
            count = layer.num_output if layer.scale_mode == "per_channel" else 1
            largest = _SPREAD / sum_size
            given["scale"] = Input((count,), Role.WEIGHTS, scale=largest, positive=True, format=F32)
        return given

    def outputs(self, mode: Mode) -> dict[str, Output]:
        shape = self.layer.output_shape
        if self.layer.requantize:
            return {"y": Output(shape, arithmetic=Arithmetic.ROUNDED)}
        return {"y": Output(shape, arithmetic=Arithmetic.EXACT, format=INT32)}

    def reference(self, xp: ArrayModule, mode: Mode, given: Arrays) -> Arrays:
        centred = {"x": given["x"] - self.zero.x, "w": given["w"] - self.zero.w}
        y = self.layer.reference(xp, mode, given | centred)["y"]
        if self.fuse != "none":
            y = xp.maximum(y, 0)
        if self.layer.requantize:
            y = xp.rint(y * given["scale"].reshape(-1, *self.layer.unit_image))
        if self.fuse == "relu6":
            y = xp.minimum(y, SIX)
        return {"y": xp.clip(y + self.zero.y, -128, 127) if self.layer.requantize else y}
