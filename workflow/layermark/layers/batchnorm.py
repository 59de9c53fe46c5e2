"""Batch normalisation, with statistics for each channel or for each activation."""

import math
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from layermark.core.axes import Mode
from layermark.core.errors import Unsupported
from layermark.core.layer import Layer, Switch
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
from layermark.core.values import choice, real


@dataclass(frozen=True, kw_only=True)
class BatchNorm(Layer):
    """The batch is normalised by its biased variance; the running variance is the unbiased one."""

    kind = "batchnorm"
    examples = (
        "n=4 c=16 h=5 w=3",
        "n=3 c=5 h=4 w=6 exp_avg_factor=1 epsilon=0.01",
        "n=6 c=3 h=2 w=4 batchnorm_mode=per_activation",
        "n=4 c=6 h=3 w=3 save_intermediates=false",
        "n=2 c=5 d=3 h=2 w=4",
        "n=6 c=3 d=2 h=1 w=4 batchnorm_mode=per_activation",
    )

    batchnorm_mode: Annotated[str, choice("spatial", "per_activation")] = "spatial"
    """Whether there are statistics for each channel, or for each element of an image."""
    save_intermediates: Switch = True
    """Whether the forward pass saves the batch's statistics for the backward pass."""
    exp_avg_factor: Annotated[float, real("from 0 to 1", lambda factor: 0 <= factor <= 1)] = 0.1
    """The batch's share in the running statistics: PyTorch's `momentum`."""
    epsilon: Annotated[float, real("from 0 to 1", lambda epsilon: 0 <= epsilon <= 1)] = 1e-5
    """What is added to the variance before its square root is taken."""

    @property
    def independent_axis(self) -> int:
        return 1

    @property
    def is_spatial(self) -> bool:
        return self.batchnorm_mode == "spatial"

    @property
    def statistics_shape(self) -> Shape:
        return (1, self.c, *self.unit_image) if self.is_spatial else (1, *self.input_shape[1:])

    @property
    def population(self) -> int:
        """How many values stand behind each statistic."""
        return math.prod(self.input_shape) // math.prod(self.statistics_shape)

    def inputs(self, mode: Mode) -> dict[str, Input]:
        signed = Input(self.statistics_shape, Role.STATISTIC)
        positive = Input(self.statistics_shape, Role.STATISTIC, positive=True)
        given = {"x": Input(self.input_shape), "scale": signed}
        if mode.is_backward:
            return given | {"dy": Input(self.input_shape)}
        return given | {"shift": signed, "running_mean": signed, "running_variance": positive}

    def outputs(self, mode: Mode) -> dict[str, Output]:
        terms = 1 if mode is Mode.INFERENCE else self.population
        data = Output(self.input_shape, arithmetic=Arithmetic.CURVED, terms=terms, typical=0.5)

        def statistic(typical: float = 0.25, flag_if_absent: str | None = None) -> Output:
            return Output(
                self.statistics_shape,
                Role.STATISTIC,
                arithmetic=Arithmetic.CURVED,
                terms=terms,
                typical=typical,
                flag_if_absent=flag_if_absent,
            )

        if mode is Mode.INFERENCE:
            return {"y": data}
        if mode.is_backward:
            gradient = statistic(math.sqrt(terms) / 2)
            return {"dx": data, "dscale": gradient, "dshift": gradient}
        running = statistic(flag_if_absent="no_running_statistics")
        saved = {"mean": statistic(), "inverse_std": statistic()} if self.save_intermediates else {}
        return {"y": data, "running_mean": running, "running_variance": running} | saved

    def flops(self, mode: Mode) -> int:
        per_element = {Mode.INFERENCE: 2, Mode.FORWARD: 6, Mode.BACKWARD_DATA: 9}
        return math.prod(self.input_shape) * per_element[mode]

    def condition(self, mode: Mode, inputs: Arrays) -> None:
        """Give every statistic a mean to subtract, and a variance that is far from zero."""
        x = inputs["x"]
        if mode is not Mode.INFERENCE and self.population == 1:
            raise Unsupported("training needs more than one value for each statistic")
        # One of each sign comes first, in case the population is only two or three.
        population = x.swapaxes(0, 1).reshape(self.c, -1).T if self.n == 1 else x
        if len(population) > 1:
            population[0], population[1] = np.abs(population[0]), -np.abs(population[1])
        for slab in slabs(x.reshape(-1)):
            slab += (slab > 0).astype(x.dtype) * slab

    def reference(self, xp: ArrayModule, mode: Mode, given: Arrays) -> Arrays:
        x, scale = given["x"], given["scale"]
        over = {"axis": (0, *self.image_axes) if self.is_spatial else 0, "keepdims": True}
        if mode is Mode.INFERENCE:
            mean, variance = given["running_mean"], given["running_variance"]
        else:
            mean, variance = x.mean(**over), x.var(**over)
        inverse_std = 1 / xp.sqrt(variance + self.epsilon)
        normalised = (x - mean) * inverse_std
        if mode.is_backward:
            dy = given["dy"]
            dshift, dscale = dy.sum(**over), (dy * normalised).sum(**over)
            dx = scale * inverse_std * (dy - (dshift + normalised * dscale) / self.population)
            return {"dx": dx, "dscale": dscale, "dshift": dshift}
        results = {"y": normalised * scale + given["shift"]}
        if mode is Mode.FORWARD:
            unbiased = variance * self.population / (self.population - 1)
            for name, batch in (("running_mean", mean), ("running_variance", unbiased)):
                results[name] = given[name] + self.exp_avg_factor * (batch - given[name])
            if self.save_intermediates:
                results |= {"mean": mean, "inverse_std": inverse_std}
        return results
