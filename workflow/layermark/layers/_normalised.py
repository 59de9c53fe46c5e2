"""What layernorm and instancenorm share: statistics within each image, then a scale and a shift."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from layermark.core.axes import Mode
from layermark.core.errors import Unsupported
from layermark.core.layer import Layer
from layermark.core.tensors import (
    Arithmetic,
    ArrayModule,
    Arrays,
    Input,
    Output,
    Role,
    Shape,
    slabs,
)
from layermark.core.values import real


@dataclass(frozen=True, kw_only=True)
class Normalised(Layer):
    """The variance is the biased one."""

    epsilon: Annotated[float, real("from 0 to 1", lambda epsilon: 0 <= epsilon <= 1)] = 1e-5
    """What is added to the variance before its square root is taken."""

    @property
    @abstractmethod
    def normalised_axes(self) -> tuple[int, ...]: ...

    @property
    @abstractmethod
    def parameters_shape(self) -> Shape: ...

    @property
    def is_centred(self) -> bool:
        """If not, no mean is subtracted and no shift is added."""
        return True

    @property
    def parameters(self) -> tuple[str, ...]:
        return ("scale", "shift") if self.is_centred else ("scale",)

    @property
    def population(self) -> int:
        """How many values stand behind each statistic."""
        return math.prod(self.input_shape[axis] for axis in self.normalised_axes)

    def inputs(self, mode: Mode) -> dict[str, Input]:
        data, parameter = Input(self.input_shape), Input(self.parameters_shape, Role.WEIGHTS)
        if mode.is_backward:
            return {"x": data, "scale": parameter, "dy": data}
        return {"x": data} | dict.fromkeys(self.parameters, parameter)

    def outputs(self, mode: Mode) -> dict[str, Output]:
        data = Output(
            self.input_shape, arithmetic=Arithmetic.CURVED, terms=self.population, typical=0.25
        )
        if not mode.is_backward:
            return {"y": data}
        terms = math.prod(self.input_shape) // math.prod(self.parameters_shape)
        gradient = Output(
            self.parameters_shape,
            Role.WEIGHTS,
            arithmetic=Arithmetic.CURVED,
            terms=terms + self.population,
            typical=math.sqrt(terms) / 2,
        )
        return {"dx": data} | {f"d{name}": gradient for name in self.parameters}

    def flops(self, mode: Mode) -> int:
        per_element = (11 if mode.is_backward else 7) - (0 if self.is_centred else 3)
        return math.prod(self.input_shape) * per_element

    def condition(self, mode: Mode, inputs: Arrays) -> None:
        """Give every statistic a mean to subtract, and a variance that is far from zero."""
        if self.population == 1:
            raise Unsupported("normalising needs more than one value for each statistic")
        for rows in slabs(inputs["x"].reshape(-1, self.population)):
            rows[:, 0], rows[:, 1] = np.abs(rows[:, 0]), -np.abs(rows[:, 1])
            rows += (rows > 0).astype(rows.dtype) * rows

    def reference(self, xp: ArrayModule, mode: Mode, given: Arrays) -> Arrays:
        x, over = given["x"], {"axis": self.normalised_axes, "keepdims": True}
        if self.is_centred:
            x = x - x.mean(**over)
        inverse_std = 1 / xp.sqrt((x * x).mean(**over) + self.epsilon)
        normalised = x * inverse_std
        if not mode.is_backward:
            y = normalised * given["scale"]
            return {"y": y + given["shift"] if self.is_centred else y}
        dy, scaled = given["dy"], given["dy"] * given["scale"]
        dx = scaled - normalised * (scaled * normalised).mean(**over)
        sharing = tuple(axis for axis, size in enumerate(self.parameters_shape) if size == 1)
        gradients = {"dscale": (dy * normalised).sum(axis=sharing, keepdims=True)}
        if self.is_centred:
            dx -= scaled.mean(**over)
            gradients["dshift"] = dy.sum(axis=sharing, keepdims=True)
        return {"dx": dx * inverse_std} | gradients
