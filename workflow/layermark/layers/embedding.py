"""Embedding: each token's number picks one row of a table."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from layermark.core.axes import Mode
from layermark.core.layer import Count, Dimension, Layer, check_sizes
from layermark.core.tensors import (
    Arithmetic,
    ArrayModule,
    Arrays,
    Input,
    Output,
    Role,
    Shape,
    Spec,
    indices,
)


@dataclass(frozen=True, kw_only=True)
class Embedding(Layer):
    """x holds the tokens' numbers, and `w` is the table. The table's gradient is dense."""

    kind = "embedding"
    is_row_major = True
    examples = ("tokens=7 vocab_size=50 num_output=24", "tokens=9 vocab_size=4 num_output=5")

    tokens = Dimension("n")
    """The number of tokens that are looked up."""

    vocab_size: Count
    """The number of rows in the table."""
    num_output: Count
    """The size of each row."""

    @property
    def modes(self) -> tuple[Mode, ...]:
        return (Mode.INFERENCE, Mode.FORWARD, Mode.BACKWARD_WEIGHTS)

    @property
    def output_shape(self) -> Shape:
        return (self.tokens, self.num_output, 1, 1)

    @property
    def weights_shape(self) -> Shape:
        return (self.vocab_size, self.num_output)

    @property
    def repeats(self) -> int:
        """How often a row is picked, on average."""
        return math.ceil(self.tokens / self.vocab_size)

    def settled(self) -> Self:
        check_sizes(self.weights_shape)
        return self

    def cut_axes(self, tensors: Mapping[str, Spec]) -> dict[str, int]:
        return {"dy": 1, "dw": 1} if "dw" in tensors else {"x": 0, "y": 0}

    def inputs(self, mode: Mode) -> dict[str, Input]:
        x = indices(self.input_shape, self.vocab_size)
        if mode.is_backward:
            return {"x": x, "dy": Input(self.output_shape)}
        needed = min(1, self.tokens / self.vocab_size)
        return {"x": x, "w": Input(self.weights_shape, Role.WEIGHTS, needed=needed, is_table=True)}

    def outputs(self, mode: Mode) -> dict[str, Output]:
        if not mode.is_backward:
            return {"y": Output(self.output_shape, arithmetic=Arithmetic.EXACT)}
        terms, sums = self.repeats, Arithmetic.SUMS
        dw = Output(
            self.weights_shape, Role.WEIGHTS, arithmetic=sums, terms=terms, typical=terms**0.5 / 2
        )
        return {"dw": dw}

    def flops(self, mode: Mode) -> int:
        return 0

    def reference(self, xp: ArrayModule, mode: Mode, given: Arrays) -> Arrays:
        rows = given["x"].reshape(-1)
        if not mode.is_backward:
            return {"y": given["w"][rows].reshape(len(rows), -1, 1, 1)}
        dy = given["dy"].reshape(len(rows), -1)
        dw = xp.zeros((self.vocab_size, dy.shape[1]), dy.dtype)
        xp.add.at(dw, rows, dy)
        return {"dw": dw}
