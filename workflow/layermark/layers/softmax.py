"""Softmax, or its logarithm, over one axis or over each whole image."""

import math
from dataclasses import dataclass
from typing import Annotated

from layermark.core.axes import Mode
from layermark.core.layer import Layer
from layermark.core.tensors import Arithmetic, ArrayModule, Arrays, Input, Output
from layermark.core.values import choice


@dataclass(frozen=True, kw_only=True)
class Softmax(Layer):
    kind = "softmax"
    examples = (
        "n=3 c=1000",
        "n=2 c=7 h=3 w=5",
        "n=2 c=7 h=3 w=5 softmax_mode=instance",
        "n=2 c=9 h=4 w=2 softmax_algo=fast",
        "n=2 c=2 h=4 w=9 softmax_algo=log",
        "n=2 c=3 h=4 w=2 softmax_algo=log softmax_mode=instance",
        "n=2 c=5 d=3 h=2 w=4",
        "n=2 c=3 h=7 w=5 softmax_mode=height",
        "n=2 c=3 d=2 h=4 w=9 softmax_mode=width softmax_algo=log",
    )

    softmax_algo: Annotated[str, choice("accurate", "fast", "log")] = "accurate"
    """`fast` does not subtract the maximum first, and `log` is the logarithm of the softmax."""
    softmax_mode: Annotated[str, choice("channel", "instance", "height", "width")] = "channel"
    """The axis that sums to one. `instance` is each whole image."""

    @property
    def summed_axes(self) -> tuple[int, ...]:
        if self.softmax_mode == "instance":
            return (1, *self.image_axes)
        return (self.shape_keys.index(self.softmax_mode[0]),)

    @property
    def classes(self) -> int:
        return math.prod(self.input_shape[axis] for axis in self.summed_axes)

    def inputs(self, mode: Mode) -> dict[str, Input]:
        x = {"x": Input(self.input_shape, scale=4.0)}
        return x | {"dy": Input(self.input_shape)} if mode.is_backward else x

    def outputs(self, mode: Mode) -> dict[str, Output]:
        is_log = self.softmax_algo == "log"
        output = Output(
            self.input_shape,
            arithmetic=Arithmetic.LOGARITHMIC if is_log else Arithmetic.CURVED,
            terms=self.classes,
            typical=0.5 if is_log else 0.5 / self.classes,
        )
        return {"dx" if mode.is_backward else "y": output}

    def flops(self, mode: Mode) -> int:
        forward = 3 if self.softmax_algo == "fast" else 5
        return math.prod(self.input_shape) * (4 if mode.is_backward else forward)

    def reference(self, xp: ArrayModule, mode: Mode, given: Arrays) -> Arrays:
        x, over = given["x"], {"axis": self.summed_axes, "keepdims": True}
        if self.softmax_algo != "fast":
            x = x - x.max(**over)
        powers = xp.exp(x)
        total = powers.sum(**over)
        if not mode.is_backward:
            return {"y": x - xp.log(total) if self.softmax_algo == "log" else powers / total}
        dy, shares = given["dy"], powers / total
        if self.softmax_algo == "log":
            return {"dx": dy - shares * dy.sum(**over)}
        return {"dx": shares * (dy - (dy * shares).sum(**over))}
