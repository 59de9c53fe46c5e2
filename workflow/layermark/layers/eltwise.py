"""Eltwise: the sum, difference, product, quotient or maximum of tensors, element by element."""

import math
import operator
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import reduce
from typing import Annotated, Self

from layermark.core.axes import Mode
from layermark.core.errors import BadInput, BadKey
from layermark.core.layer import Layer
from layermark.core.tensors import (
    Arithmetic,
    ArrayModule,
    Arrays,
    Input,
    Output,
    Shape,
    Spec,
    slabs,
)
from layermark.core.values import choice, shorten, whole
from layermark.layers._several import MOST_OPERANDS, numbered

_SYNONYMS = {"add": "sum", "mul": "prod", "product": "prod", "subtract": "sub", "divide": "div"}
_MODE = choice("sum", "prod", "max", "sub", "div", **_SYNONYMS)
_OPERATORS = {
    "sum": operator.add,
    "sub": operator.sub,
    "prod": operator.mul,
    "div": operator.truediv,
}
_BROADCASTS = {"x": "broadcast_first", "x1": "broadcast"}


def _axes(text: str) -> str:
    if not re.fullmatch(r"none|all|[ncdhw]{1,5}", letters := text.lower()):
        raise BadInput(f"{shorten(text)} is not none, all, or letters of ncdhw such as nhw")
    return letters if letters in ("none", "all") else "".join(a for a in "ncdhw" if a in letters)


@dataclass(frozen=True, kw_only=True)
class Eltwise(Layer):
    """`n c h w` is the result's shape. With `broadcast=nhw` the second operand is [1, c, 1, 1]."""

    kind = "eltwise"
    is_channelwise = True
    examples = (
        "n=2 c=5 h=7 w=3",
        "n=2 c=16 h=3 w=4 num_inputs=3",
        "n=3 c=19 h=2 w=5 eltwise_mode=prod",
        "n=2 c=5 h=3 w=4 eltwise_mode=prod num_inputs=3",
        "n=2 c=5 h=4 w=3 eltwise_mode=max",
        "n=2 c=3 d=2 h=4 w=5 eltwise_mode=max num_inputs=4",
        "n=2 c=5 h=3 w=4 eltwise_mode=sub",
        "n=2 c=5 h=3 w=4 eltwise_mode=div",
        "n=2 c=5 h=3 w=4 broadcast=nhw",
        "n=3 c=5 h=2 w=7 eltwise_mode=div broadcast=w",
        "n=2 c=5 h=3 w=4 eltwise_mode=sub broadcast_first=all",
        "n=2 c=3 h=5 w=4 eltwise_mode=prod broadcast_first=w broadcast=h",
    )

    eltwise_mode: Annotated[str, _MODE] = "sum"
    """The operation."""
    num_inputs: Annotated[int, whole(2, MOST_OPERANDS)] = 2
    """The number of operands. `sub`, `div` and broadcasting take two."""
    broadcast: Annotated[str, _axes] = "none"
    """The axes along which the second operand has size 1: `none`, `all`, or letters as in `nhw`."""
    broadcast_first: Annotated[str, _axes] = "none"
    """The same for the first operand."""

    @property
    def operands(self) -> list[str]:
        return numbered("x", self.num_inputs)

    @property
    def output_shape(self) -> Shape:
        return super().input_shape

    @property
    def input_shape(self) -> Shape:
        return self.shape_of("x")

    def broadcast_axes(self, operand: str) -> tuple[int, ...]:
        """The axes along which this operand has a size of one."""
        key = _BROADCASTS.get(operand)
        if not key or (letters := getattr(self, key)) == "none":
            return ()
        return tuple(self.axis_named(key, a) for a in letters.replace("all", self.shape_keys))

    def shape_of(self, operand: str) -> Shape:
        axes = self.broadcast_axes(operand)
        return tuple(1 if axis in axes else size for axis, size in enumerate(self.output_shape))

    def repeats(self, operand: str) -> int:
        """How many elements of the result each element of this operand goes into."""
        return math.prod(self.output_shape) // math.prod(self.shape_of(operand))

    @property
    def broadcasts(self) -> bool:
        return self.repeats("x") * self.repeats("x1") > 1

    def settled(self) -> Self:
        first, second = map(self.broadcast_axes, _BROADCASTS)
        if self.num_inputs > 2 and (first or second or self.eltwise_mode in ("sub", "div")):
            raise BadKey("num_inputs", "sub, div and broadcasting take two inputs")
        if any(self.output_shape[axis] > 1 for axis in first if axis in second):
            raise BadKey("broadcast", "the two operands cannot be broadcast along the same axis")
        whole = {
            key: "all" for key in _BROADCASTS.values() if getattr(self, key) == self.shape_keys
        }
        return replace(self, **whole)  # type: ignore[arg-type]

    def cut_axes(self, tensors: Mapping[str, Spec]) -> dict[str, int]:
        length = self.output_shape[axis := self.independent_axis or 0]
        return {name: axis for name, spec in tensors.items() if spec.shape[axis] == length}

    def inputs(self, mode: Mode) -> dict[str, Input]:
        # A product of many stays near one, and a divisor stays away from zero.
        scale = 2.25 if self.eltwise_mode == "prod" else 1.0
        operands = {name: Input(self.shape_of(name), scale=scale) for name in self.operands}
        if self.eltwise_mode == "div":
            operands["x1"] = replace(operands["x1"], scale=4.0)
        if not mode.is_backward:
            return operands
        needed = {} if self.eltwise_mode in ("sum", "sub") else operands
        return needed | {"dy": Input(self.output_shape)}

    def outputs(self, mode: Mode) -> dict[str, Output]:
        selects = self.eltwise_mode in (("max", "sum", "sub") if mode.is_backward else ("max",))
        arithmetic = Arithmetic.CURVED if self.eltwise_mode == "div" else Arithmetic.SUMS

        def output(shape: Shape, repeats: int = 1) -> Output:
            if repeats > 1:
                return Output(shape, arithmetic=arithmetic, terms=repeats, typical=repeats**0.5)
            own = Arithmetic.EXACT if selects else arithmetic
            return Output(shape, arithmetic=own, terms=self.num_inputs, typical=0.25)

        if not mode.is_backward:
            return {"y": output(self.output_shape)}
        return {f"d{x}": output(self.shape_of(x), self.repeats(x)) for x in self.operands}

    def flops(self, mode: Mode) -> int:
        count = self.num_inputs
        backward = {"sum": 0, "sub": 1, "div": 4, "prod": 3 * count - 4, "max": 2 * count - 1}
        sums = sum(self.repeats(name) > 1 for name in _BROADCASTS)
        per_element = backward[self.eltwise_mode] + sums if mode.is_backward else count - 1
        return math.prod(self.output_shape) * per_element

    def condition(self, mode: Mode, inputs: Arrays) -> None:
        """Leave no ties: each operand's bit patterns are lowered to a residue of its own."""
        if self.eltwise_mode == "max" and mode.is_backward:
            for residue, name in enumerate(self.operands):
                for bits in slabs(inputs[name].view(f"u{inputs[name].itemsize}")):
                    bits -= (bits - residue) % self.num_inputs

    def reference(self, xp: ArrayModule, mode: Mode, given: Arrays) -> Arrays:
        if not mode.is_backward:
            combine = _OPERATORS.get(self.eltwise_mode, xp.maximum)
            return {"y": reduce(combine, (given[name] for name in self.operands))}
        gradients = {}
        for name, gradient in self._unsummed_gradients(xp, given).items():
            axes = self.broadcast_axes(name)
            gradients[f"d{name}"] = gradient.sum(axis=axes, keepdims=True) if axes else gradient
        return gradients

    def _unsummed_gradients(self, xp: ArrayModule, given: Arrays) -> Arrays:
        dy, names = given["dy"], self.operands
        match self.eltwise_mode:
            case "sum":
                return dict.fromkeys(names, dy)
            case "sub":
                return {"x": dy, "x1": -dy}
            case "div":
                dx = dy / given["x1"]
                return {"x": dx, "x1": -dx * given["x"] / given["x1"]}
            case "max":
                y = reduce(xp.maximum, (given[name] for name in names))
                return {name: dy * (given[name] == y) for name in names}
        return {x: reduce(operator.mul, (given[o] for o in names if o != x), dy) for x in names}
