"""Activation: one function of every element."""

import math
from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np

from layermark.core.axes import Mode
from layermark.core.errors import BadKey
from layermark.core.layer import Layer
from layermark.core.tensors import ArrayModule, Arrays, Input, Output, slabs
from layermark.core.values import choice, real
from layermark.layers._curves import CURVES, Curve

_MODE = choice(*CURVES, "relu6", softplus="soft_relu", swish="silu")
_LARGEST_EXPONENT = 8  # pow magnifies a rounding by its exponent


@dataclass(frozen=True, kw_only=True)
class Activation(Layer):
    kind = "activation"
    is_channelwise = True
    examples = (
        *(f"n=2 c=5 h=7 w=9 activation_mode={name}" for name in CURVES if name != "linear"),
        "n=3 c=16 h=2 w=4 activation_mode=clipped_relu coef=0.3",
        "n=2 c=3 d=5 h=1 w=1 activation_mode=sigmoid",
        "n=2 c=17 h=3 w=2 activation_mode=elu coef=0.4",
        "n=2 c=5 h=3 w=4 activation_mode=pow coef=0.7",
        "n=2 c=5 h=3 w=4 activation_mode=linear coef=0.3 offset=-2",
    )

    activation_mode: Annotated[str, _MODE] = "relu"
    """The function."""
    coef: Annotated[float | None, real("from 0.001 to 10000", lambda c: 1e-3 <= c <= 1e4)] = None
    """The function's parameter, such as the slope of `leaky_relu`. Each has its own default."""
    offset: Annotated[float, real("from -10000 to 10000", lambda b: abs(b) <= 1e4)] = 0.0
    """What `linear` adds."""

    @property
    def curve(self) -> Curve:
        return CURVES[self.activation_mode]

    @property
    def coefficient(self) -> float:
        """`coef`, or the function's own default; zero if it has no parameter."""
        return self.coef or self.curve.coef or 0.0

    def settled(self) -> Self:
        """An unused key is dropped, not refused: it may be one cell of a matrix of functions."""
        if self.activation_mode == "relu6":
            return replace(self, activation_mode="clipped_relu", coef=None, offset=0.0)
        if self.activation_mode == "pow" and self.coefficient > _LARGEST_EXPONENT:
            raise BadKey("coef", f"pow's coef must be at most {_LARGEST_EXPONENT}")
        coef = None if self.curve.coef in (None, self.coef) else self.coef
        offset = self.offset if self.activation_mode == "linear" else 0.0
        return replace(self, coef=coef, offset=offset)

    def inputs(self, mode: Mode) -> dict[str, Input]:
        x = Input(
            self.input_shape,
            scale=self.curve.reach(self.coefficient),
            positive=self.curve.needs_positive,
            needed=not (mode.is_backward and self.activation_mode == "linear"),
        )
        return {"x": x, "dy": Input(self.input_shape)} if mode.is_backward else {"x": x}

    def outputs(self, mode: Mode) -> dict[str, Output]:
        # Libraries take a slope from the rounded y, which leaves few digits where it is flat.
        is_straight = self.activation_mode in ("linear", "hardsigmoid")
        typical = 0.2 if mode.is_backward and not is_straight else 0.0
        output = Output(self.input_shape, arithmetic=self.curve.arithmetic, typical=typical)
        return {"dx" if mode.is_backward else "y": output}

    def flops(self, mode: Mode) -> int:
        return math.prod(self.input_shape) * (2 if mode.is_backward else 1)

    def condition(self, mode: Mode, inputs: Arrays) -> None:
        """Keep off a kink, where the slope is not defined."""
        if self.curve.kink:
            kink = self.curve.kink(self.coefficient)
            for x in slabs(inputs["x"].reshape(-1)):
                x[np.abs(np.abs(x.astype(np.float32)) / kink - 1) < 0.02] = 0.75 * kink

    def reference(self, xp: ArrayModule, mode: Mode, given: Arrays) -> Arrays:
        if mode.is_backward:
            return {"dx": given["dy"] * self.curve.slope(xp, given["x"], self.coefficient)}
        y = self.curve.value(xp, given["x"], self.coefficient)
        return {"y": y + self.offset if self.offset else y}
