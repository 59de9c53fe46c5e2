"""Local response normalisation: y = x (k + alpha * mean of x^2 over a window)^-beta."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated

from layermark.core.axes import Mode
from layermark.core.layer import Layer
from layermark.core.tensors import Arithmetic, Array, ArrayModule, Arrays, Input, Output, Shape
from layermark.core.values import choice, real, whole
from layermark.layers._windows import Axis, spread, window_sums


@dataclass(frozen=True, kw_only=True)
class Lrn(Layer):
    """The mean divides by the whole window, at the borders too."""

    kind = "lrn"
    examples = (
        "n=2 c=16 h=5 w=6",
        "n=2 c=7 h=4 w=3 local_size=3 alpha=1 beta=0.5 k=2",
        "n=2 c=9 h=3 w=4 local_size=4 alpha=0.5",
        "n=2 c=3 h=7 w=8 local_size=3 alpha=1 lrn_mode=within_channel",
        "n=2 c=7 d=3 h=2 w=4 alpha=1",
        "n=1 c=2 d=4 h=3 w=5 local_size=3 alpha=1 lrn_mode=within_channel",
    )

    lrn_mode: Annotated[
        str, choice("cross_channel_dim1", "within_channel", cross_channel="cross_channel_dim1")
    ] = "cross_channel_dim1"
    """Whether the window runs across the channels, or over the image within one."""
    local_size: Annotated[int, whole(1, 255)] = 5
    """The size of the window."""
    alpha: Annotated[float, real("from 0 to 1e6", lambda alpha: 0 <= alpha <= 1e6)] = 1e-4
    """The factor of the mean square."""
    beta: Annotated[float, real("from 0 to 8", lambda beta: 0 <= beta <= 8)] = 0.75
    """The exponent."""
    k: Annotated[float, real("from 1e-9 to 1e6", lambda k: 1e-9 <= k <= 1e6)] = 1.0
    """What is added to the scaled mean square."""

    @property
    def is_across_channels(self) -> bool:
        return self.lrn_mode == "cross_channel_dim1"

    @property
    def window(self) -> Shape:
        """Along the channels, and then along each axis of the image."""
        if self.is_across_channels:
            return (self.local_size, *self.unit_image)
        return (1, *(self.local_size for _ in self.image_keys))

    @property
    def window_size(self) -> int:
        return math.prod(self.window)

    def inputs(self, mode: Mode) -> dict[str, Input]:
        # Large enough for the window to rival k. Otherwise a kernel could ignore it and pass.
        scale = min(math.sqrt(self.k / self.alpha), 64.0) if self.alpha else 1.0
        x = {"x": Input(self.input_shape, scale=scale)}
        return x | {"dy": Input(self.input_shape)} if mode.is_backward else x

    def outputs(self, mode: Mode) -> dict[str, Output]:
        output = Output(self.input_shape, arithmetic=Arithmetic.CURVED, terms=self.window_size)
        return {"dx" if mode.is_backward else "y": output}

    def flops(self, mode: Mode) -> int:
        return math.prod(self.input_shape) * (self.window_size + 4) * (2 if mode.is_backward else 1)

    def reference(self, xp: ArrayModule, mode: Mode, given: Arrays) -> Arrays:
        x, weight = given["x"], self.alpha / self.window_size
        base = self.k + weight * self._slide(window_sums, xp, x * x)
        factor = base**-self.beta
        if not mode.is_backward:
            return {"y": x * factor}
        direct = given["dy"] * factor
        through_windows = self._slide(spread, xp, direct * x / base)
        return {"dx": direct - 2 * weight * self.beta * x * through_windows}

    def _slide(
        self, over: Callable[[ArrayModule, Array, Sequence[Axis]], Array], xp: ArrayModule, x: Array
    ) -> Array:
        def centred(size: int, kernel: int) -> Axis:
            # An even window reaches one further ahead than back, as cuDNN's does.
            return Axis(size, kernel, pad=(kernel - 1) // 2, pad_end=kernel // 2)

        return over(xp, x, list(map(centred, self.input_shape[1:], self.window)))
