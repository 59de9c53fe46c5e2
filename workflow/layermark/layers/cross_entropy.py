"""Cross-entropy: -sum(target * log softmax(x)) over the channels, at each position."""

import math
from dataclasses import dataclass
from typing import Annotated

from layermark.core.axes import Mode
from layermark.core.layer import Layer
from layermark.core.tensors import (
    Arithmetic,
    ArrayModule,
    Arrays,
    Input,
    Output,
    Role,
    Shape,
    indices,
)
from layermark.core.values import choice


@dataclass(frozen=True, kw_only=True)
class CrossEntropy(Layer):
    """Sparse labels are numbers of classes. Dense ones are weights, which need not sum to one."""

    kind = "cross_entropy"
    examples = (
        "n=5 c=100",
        "n=2 c=7 h=3 w=5 reduce_mode=none",
        "n=3 c=19 label_mode=dense reduce_mode=sum",
        "n=2 c=5 d=2 h=3 w=4 label_mode=dense reduce_mode=none",
    )

    label_mode: Annotated[str, choice("sparse", "dense")] = "sparse"
    """Whether a label is one class, or a weight for each class."""
    reduce_mode: Annotated[str, choice("mean", "sum", "none")] = "mean"
    """How the losses of all positions are combined."""

    @property
    def positions_shape(self) -> Shape:
        return (self.n, 1, *self.input_shape[2:])

    @property
    def output_shape(self) -> Shape:
        return self.positions_shape if self.reduce_mode == "none" else (1, 1, *self.unit_image)

    @property
    def _loss_role(self) -> Role:
        """A total belongs to the whole batch, as a gradient of weights does."""
        return Role.DATA if self.reduce_mode == "none" else Role.WEIGHTS

    @property
    def _divisor(self) -> int:
        return math.prod(self.positions_shape) if self.reduce_mode == "mean" else 1

    def inputs(self, mode: Mode) -> dict[str, Input]:
        labels = indices(self.positions_shape, self.c)
        if self.label_mode == "dense":
            labels = Input(self.input_shape, scale=2 / self.c, positive=True)
        # The loss is scaled as in mixed-precision training, or dx would fade out of f16.
        fading = self._divisor * (self.c if self.label_mode == "dense" else 1)
        dy = Input(self.output_shape, self._loss_role, scale=min(fading, 2**14))
        given = {"x": Input(self.input_shape, scale=4.0), "labels": labels}
        return given | {"dy": dy} if mode.is_backward else given

    def outputs(self, mode: Mode) -> dict[str, Output]:
        arithmetic = Arithmetic.LOGARITHMIC
        if mode.is_backward:
            return {"dx": Output(self.input_shape, arithmetic=arithmetic, terms=self.c)}
        terms = math.prod(self.input_shape) // math.prod(self.output_shape)
        shape, role = self.output_shape, self._loss_role
        return {"y": Output(shape, role, arithmetic=arithmetic, terms=terms, typical=0.5)}

    def flops(self, mode: Mode) -> int:
        per_element = (6 if mode.is_backward else 4) + (2 if self.label_mode == "dense" else 0)
        return math.prod(self.input_shape) * per_element

    def reference(self, xp: ArrayModule, mode: Mode, given: Arrays) -> Arrays:
        over, targets = {"axis": 1, "keepdims": True}, given["labels"]
        x = given["x"] - given["x"].max(**over)
        powers = xp.exp(x)
        total = powers.sum(**over)
        if self.label_mode == "sparse":
            targets = (targets == xp.arange(self.c).reshape(-1, *self.unit_image)).astype(x.dtype)
        if mode.is_backward:
            slope = powers / total * targets.sum(**over) - targets
            return {"dx": slope * (given["dy"] / self._divisor)}
        losses = (targets * (xp.log(total) - x)).sum(**over)
        if self.reduce_mode == "none":
            return {"y": losses}
        return {"y": losses.sum(keepdims=True) / self._divisor}
