"""Dropout: in training, zero elements at random and scale up the rest."""

import math
from dataclasses import dataclass
from typing import Annotated

from layermark.core.axes import Mode
from layermark.core.layer import Layer
from layermark.core.tensors import Arithmetic, ArrayModule, Arrays, Input, Output, Role
from layermark.core.values import real, whole


@dataclass(frozen=True, kw_only=True)
class Dropout(Layer):
    """The mask is an input. A library that draws its own is verified against the one it drew."""

    kind = "dropout"
    is_channelwise = True
    examples = (
        "n=4 c=8 h=9 w=11",
        "n=8 c=500 dropout_probability=0.2 random_seed=7",
        "n=2 c=3 h=4 w=5 dropout_probability=0",
        "n=2 c=3 d=4 h=5 w=6",
    )

    dropout_probability: Annotated[float, real("from 0 to 0.999", lambda p: 0 <= p <= 0.999)] = 0.5
    """The share of the elements that become zero."""
    random_seed: Annotated[int, whole(0, 2**64 - 1)] = 0
    """The seed of the mask."""

    @property
    def keep_rate(self) -> float:
        return 1 - self.dropout_probability

    def inputs(self, mode: Mode) -> dict[str, Input]:
        data = {"dy" if mode.is_backward else "x": Input(self.input_shape)}
        mask = Input(self.input_shape, Role.MASK, scale=self.keep_rate, seed=self.random_seed)
        return data if mode is Mode.INFERENCE else data | {"mask": mask}

    def outputs(self, mode: Mode) -> dict[str, Output]:
        if mode is Mode.INFERENCE:
            return {"y": Output(self.input_shape, arithmetic=Arithmetic.EXACT)}
        # Libraries take the probability as a float32, and 1 - p magnifies its rounding.
        terms = math.ceil(self.keep_rate**-2)
        output = Output(self.input_shape, arithmetic=Arithmetic.SUMS, terms=terms)
        return {"dx" if mode.is_backward else "y": output}

    def flops(self, mode: Mode) -> int:
        return 0 if mode is Mode.INFERENCE else math.prod(self.input_shape)

    def reference(self, xp: ArrayModule, mode: Mode, given: Arrays) -> Arrays:
        if mode is Mode.INFERENCE:
            return {"y": given["x"]}
        source, result = ("dy", "dx") if mode.is_backward else ("x", "y")
        return {result: given[source] * given["mask"] / self.keep_rate}
