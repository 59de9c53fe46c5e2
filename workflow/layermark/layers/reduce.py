"""Reduce: one value from all the elements along some axes, which stay with a size of one."""

import math
import re
from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np

from layermark.core.axes import Mode
from layermark.core.errors import BadInput
from layermark.core.layer import Layer
from layermark.core.tensors import Arithmetic, Array, ArrayModule, Arrays, Input, Output, Shape
from layermark.core.values import choice, shorten

_ARITHMETIC = {
    **dict.fromkeys(("sum", "mean", "prod"), Arithmetic.SUMS),
    **dict.fromkeys(("max", "min"), Arithmetic.EXACT),
    **dict.fromkeys(("abs_sum", "square_sum"), Arithmetic.SUMS),
    "logsumexp": Arithmetic.LOGARITHMIC,
}


def _axes(text: str) -> str:
    if not re.fullmatch(r"all|[ncdhw]{1,5}", letters := text.lower()):
        raise BadInput(f"{shorten(text)} is not all, or letters of ncdhw such as hw")
    return letters if letters == "all" else "".join(axis for axis in "ncdhw" if axis in letters)


@dataclass(frozen=True, kw_only=True)
class Reduce(Layer):
    kind = "reduce"
    examples = (
        *(f"n=3 c=5 h=4 w=7 axes=hw reduce_mode={name}" for name in _ARITHMETIC),
        "n=3 c=19 h=2 w=5 axes=c reduce_mode=mean",
        "n=4 c=3 d=2 h=3 w=5 axes=ndw reduce_mode=max",
        "n=2 c=5 h=3 w=4",
    )

    reduce_mode: Annotated[str, choice(*_ARITHMETIC, avg="mean", product="prod")] = "sum"
    """The operation."""
    axes: Annotated[str, _axes] = "all"
    """The axes to reduce: `all`, or letters as in `hw`."""

    @property
    def reduced_axes(self) -> tuple[int, ...]:
        letters = self.shape_keys if self.axes == "all" else self.axes
        return tuple(self.axis_named("axes", letter) for letter in letters)

    @property
    def independent_axis(self) -> int | None:
        kept = (at for at, size in enumerate(self.output_shape) if size > 1)
        return next(kept, None)

    @property
    def output_shape(self) -> Shape:
        reduced = self.reduced_axes
        return tuple(1 if at in reduced else size for at, size in enumerate(self.input_shape))

    @property
    def terms(self) -> int:
        return math.prod(self.input_shape) // math.prod(self.output_shape)

    def settled(self) -> Self:
        is_all = len(self.reduced_axes) == len(self.shape_keys)
        return replace(self, axes="all") if is_all else self

    def inputs(self, mode: Mode) -> dict[str, Input]:
        # Sums of positive terms, and shares of a gradient, stay within the range of f16.
        scales = {
            "abs_sum": min(1, 2**14 / self.terms),
            "square_sum": min(1, 2**7 / self.terms**0.5),
        }
        scale = (scales | {"logsumexp": 4.0}).get(self.reduce_mode, 1.0)
        is_linear = self.reduce_mode in ("sum", "mean")
        x = Input(self.input_shape, scale=scale, needed=not (mode.is_backward and is_linear))
        is_shared_out = self.reduce_mode in ("mean", "logsumexp")
        dy = Input(self.output_shape, scale=min(self.terms, 2**14) if is_shared_out else 1.0)
        return {"x": x, "dy": dy} if mode.is_backward else {"x": x}

    def outputs(self, mode: Mode) -> dict[str, Output]:
        arithmetic, terms = _ARITHMETIC[self.reduce_mode], self.terms
        if not mode.is_backward:
            sizes = {"sum": terms**0.5 / 2, "mean": terms**-0.5 / 2, "logsumexp": 1.0}
            typical = sizes.get(self.reduce_mode, 0.0)
            return {
                "y": Output(self.output_shape, arithmetic=arithmetic, terms=terms, typical=typical)
            }
        if self.reduce_mode == "prod":
            arithmetic = Arithmetic.CURVED
        elif self.reduce_mode != "logsumexp":
            terms = 1
        return {"dx": Output(self.input_shape, arithmetic=arithmetic, terms=terms)}

    def flops(self, mode: Mode) -> int:
        per_element = {"abs_sum": 2, "square_sum": 2, "logsumexp": 4}.get(self.reduce_mode, 1)
        return math.prod(self.input_shape) * per_element

    def condition(self, mode: Mode, inputs: Arrays) -> None:
        x, reduced = inputs["x"], self.reduced_axes
        if self.reduce_mode == "prod":  # factors near 1 and -1, so that the product stays in range
            wide = x.astype(np.float32)
            x[...] = np.copysign(np.exp((2 * np.abs(wide) - 17 / 16) / self.terms**0.5), wide)
        elif self.reduce_mode in ("max", "min"):  # the first extreme is made the only one
            last = range(-len(reduced), 0)
            moved = np.moveaxis(x, reduced, last)
            rows = moved.reshape(-1, self.terms)
            first = rows.argmax(axis=1) if self.reduce_mode == "max" else rows.argmin(axis=1)
            # By a step that differs from row to row, or long rows would all have one answer.
            steps = np.abs(rows[:, 0].astype(np.float32)) * (1 if self.reduce_mode == "max" else -1)
            rows[np.arange(len(rows)), first] += steps.astype(x.dtype)
            moved[...] = rows.reshape(moved.shape)

    def reference(self, xp: ArrayModule, mode: Mode, given: Arrays) -> Arrays:
        x = given["x"]
        if not mode.is_backward:
            return {"y": self._reduced(xp, x)}
        return {"dx": xp.broadcast_to(given["dy"] * self._slope(xp, x), x.shape)}

    def _reduced(self, xp: ArrayModule, x: Array) -> Array:
        over = {"axis": self.reduced_axes, "keepdims": True}
        match self.reduce_mode:
            case "abs_sum":
                return abs(x).sum(**over)
            case "square_sum":
                return (x * x).sum(**over)
            case "logsumexp":
                largest = x.max(**over)
                return largest + xp.log(xp.exp(x - largest).sum(**over))
        return getattr(x, self.reduce_mode)(**over)

    def _slope(self, xp: ArrayModule, x: Array) -> Array:
        match self.reduce_mode:
            case "sum" | "mean":
                return 1 if self.reduce_mode == "sum" else 1 / self.terms
            case "abs_sum":
                return xp.sign(x)
            case "square_sum":
                return 2 * x
            case "prod":
                return self._reduced(xp, x) / x
            case "logsumexp":
                return xp.exp(x - self._reduced(xp, x))
        return x == self._reduced(xp, x)
