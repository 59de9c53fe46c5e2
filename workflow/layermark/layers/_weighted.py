"""What convolution and fully connected share: they multiply by weights, and may add a bias."""

import math
from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Annotated, Self

from layermark.core.axes import Mode
from layermark.core.layer import Count, Layer, Switch
from layermark.core.tensors import Arithmetic, Array, Arrays, Input, Output, Role, Shape
from layermark.core.values import choice
from layermark.layers._quantised import Quantised


@dataclass(frozen=True, kw_only=True)
class Weighted(Layer):
    num_output: Count
    """The output's channels."""
    bias: Switch = False
    """Whether a bias is added to each output channel."""
    scale_mode: Annotated[str, choice("per_tensor", "per_channel")] = "per_tensor"
    """In `int8`, whether there is one scale, or one for each output channel."""
    zero_points: Annotated[str, choice("none", "data", "both")] = "none"
    """In `int8`, which tensors have a zero point: `data` is x and y, and `both` adds the
    weights."""
    requantize: Switch = True
    """In `int8`, whether the output is rounded to int8. If not, it is the int32 accumulators."""

    @property
    def in_int8(self) -> Quantised:
        return Quantised(self)

    def without_int8_keys(self) -> Self:
        if (self.scale_mode, self.zero_points, self.requantize) == ("per_tensor", "none", True):
            return self
        return replace(self, scale_mode="per_tensor", zero_points="none", requantize=True)

    def settled(self) -> Self:
        """Accumulators have no scale."""
        return self if self.requantize else replace(self, scale_mode="per_tensor")

    @property
    def modes(self) -> tuple[Mode, ...]:
        return (*super().modes, Mode.BACKWARD_WEIGHTS)

    @property
    @abstractmethod
    def weights_shape(self) -> Shape: ...

    @abstractmethod
    def terms(self, mode: Mode) -> int:
        """How many products are summed into one element of the pass's output."""

    def inputs(self, mode: Mode) -> dict[str, Input]:
        x, dy = Input(self.input_shape), Input(self.output_shape)
        if mode is Mode.BACKWARD_WEIGHTS:
            return {"x": x, "dy": dy}
        # Scaled so that outputs stay near one, however long the sum.
        weights = Input(self.weights_shape, Role.WEIGHTS, scale=self.terms(mode) ** -0.5)
        if mode is Mode.BACKWARD_DATA:
            return {"dy": dy, "w": weights}
        bias = {"b": Input((self.num_output,), Role.WEIGHTS)} if self.bias else {}
        return {"x": x, "w": weights} | bias

    def outputs(self, mode: Mode) -> dict[str, Output]:
        terms = self.terms(mode)
        if mode is not Mode.BACKWARD_WEIGHTS:
            name, shape = ("dx", self.input_shape) if mode.is_backward else ("y", self.output_shape)
            return {name: Output(shape, arithmetic=Arithmetic.PRODUCTS, terms=terms, typical=0.25)}
        gradients = {"dw": _gradient(self.weights_shape, Arithmetic.PRODUCTS, terms)}
        if self.bias:
            positions = math.prod(self.output_shape) // self.num_output
            gradients["db"] = _gradient((self.num_output,), Arithmetic.SUMS, positions)
        return gradients

    def flops(self, mode: Mode) -> int:
        """Two for each multiply-add of the direct algorithm. The bias is not counted."""
        return 2 * math.prod(self.weights_shape) * self.terms(Mode.BACKWARD_WEIGHTS)

    def with_bias(self, y: Array, given: Arrays) -> Array:
        return y + given["b"].reshape(-1, *self.unit_image) if self.bias else y

    def bias_gradient(self, given: Arrays) -> Arrays:
        return {"db": given["dy"].sum(axis=(0, *self.image_axes))} if self.bias else {}


def _gradient(shape: Shape, arithmetic: Arithmetic, terms: int) -> Output:
    typical = math.sqrt(terms) / 4
    return Output(shape, Role.WEIGHTS, arithmetic=arithmetic, terms=terms, typical=typical)
