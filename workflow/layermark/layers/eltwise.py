"""Eltwise: the sum, the product or the maximum of several tensors of one shape."""

import math
from dataclasses import dataclass
from functools import reduce
from typing import Annotated

from layermark.core.axes import Mode
from layermark.core.layer import Layer
from layermark.core.tensors import Arithmetic, ArrayModule, Arrays, Input, Output, slabs
from layermark.core.values import choice, whole
from layermark.layers._several import MOST_OPERANDS, numbered

_MODE = choice("sum", "prod", "max", add="sum", mul="prod", product="prod")


@dataclass(frozen=True, kw_only=True)
class Eltwise(Layer):
    kind = "eltwise"
    is_channelwise = True
    examples = (
        "n=2 c=5 h=7 w=3",
        "n=2 c=16 h=3 w=4 num_inputs=3",
        "n=3 c=19 h=2 w=5 eltwise_mode=prod",
        "n=2 c=5 h=3 w=4 eltwise_mode=prod num_inputs=3",
        "n=2 c=5 h=4 w=3 eltwise_mode=max",
        "n=2 c=3 d=2 h=4 w=5 eltwise_mode=max num_inputs=4",
    )

    eltwise_mode: Annotated[str, _MODE] = "sum"
    num_inputs: Annotated[int, whole(2, MOST_OPERANDS)] = 2

    @property
    def operands(self) -> list[str]:
        return numbered("x", self.num_inputs)

    def inputs(self, mode: Mode) -> dict[str, Input]:
        # A product of many stays near one.
        x = Input(self.input_shape, scale=2.25 if self.eltwise_mode == "prod" else 1.0)
        if not mode.is_backward:
            return dict.fromkeys(self.operands, x)
        operands = {} if self.eltwise_mode == "sum" else dict.fromkeys(self.operands, x)
        return operands | {"dy": Input(self.input_shape)}

    def outputs(self, mode: Mode) -> dict[str, Output]:
        selects = self.eltwise_mode == "max" or (self.eltwise_mode == "sum" and mode.is_backward)
        output = Output(
            self.input_shape,
            arithmetic=Arithmetic.EXACT if selects else Arithmetic.SUMS,
            terms=self.num_inputs,
            typical=0.25,
        )
        return {f"d{name}": output for name in self.operands} if mode.is_backward else {"y": output}

    def flops(self, mode: Mode) -> int:
        backward = {"sum": 0, "prod": 3 * self.num_inputs - 4, "max": 2 * self.num_inputs - 1}
        per_element = backward[self.eltwise_mode] if mode.is_backward else self.num_inputs - 1
        return math.prod(self.input_shape) * per_element

    def condition(self, mode: Mode, inputs: Arrays) -> None:
        """Leave no ties: each operand's bit patterns are lowered to a residue of its own."""
        if self.eltwise_mode == "max" and mode.is_backward:
            for residue, name in enumerate(self.operands):
                for bits in slabs(inputs[name].view(f"u{inputs[name].itemsize}")):
                    bits -= (bits - residue) % self.num_inputs

    def reference(self, xp: ArrayModule, mode: Mode, given: Arrays) -> Arrays:
        if mode.is_backward and self.eltwise_mode == "sum":
            return {f"d{name}": given["dy"] for name in self.operands}
        combine = {"sum": xp.add, "prod": xp.multiply, "max": xp.maximum}[self.eltwise_mode]
        y = reduce(combine, (given[name] for name in self.operands))
        if not mode.is_backward:
            return {"y": y}
        if self.eltwise_mode == "max":
            return {f"d{name}": given["dy"] * (given[name] == y) for name in self.operands}
        gradients = {}
        for name in self.operands:
            others = (given[other] for other in self.operands if other != name)
            gradients[f"d{name}"] = reduce(combine, others, given["dy"])
        return gradients
