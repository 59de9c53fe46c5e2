"""Fully connected: each image, flattened, times a matrix."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

from layermark.core.axes import Mode
from layermark.core.tensors import ArrayModule, Arrays, Input, Shape, Spec
from layermark.layers._stored_weights import StoredWeights, dequantised
from layermark.layers._weighted import Weighted
from layermark.layers.matmul import Matmul


@dataclass(frozen=True, kw_only=True)
class FullyConnected(StoredWeights, Weighted):
    kind = "fully_connected"
    examples = (
        "n=5 c=33 num_output=17",
        "n=3 c=4 h=3 w=5 num_output=10 bias=true scale_mode=per_channel zero_points=data",
        "n=1 c=256 num_output=64 requantize=false",
        "n=3 c=4 d=2 h=3 w=5 num_output=7 bias=true zero_points=both requantize=false",
        "n=3 c=64 num_output=32 bias=true weights=int8",
        "n=1 c=192 num_output=48 weights=int4",
        "n=5 c=32 num_output=16 bias=true weights=fp8_e4m3",
    )

    @property
    def features(self) -> int:
        return math.prod(self.input_shape[1:])

    @property
    def as_matmul(self) -> Matmul:
        """But for the bias. It holds in any layout that images and weights share."""
        plain = Matmul(n=1, h=self.n, w=self.features, num_output=self.num_output, transpose_b=True)
        return replace(plain, weights=self.weights, group_size=self.group_size)

    @property
    def inner_sizes(self) -> tuple[int]:
        return (self.features,)

    @property
    def output_shape(self) -> Shape:
        return (self.n, self.num_output, *self.unit_image)

    @property
    def weights_shape(self) -> Shape:
        return (self.num_output, *self.input_shape[1:])

    def terms(self, mode: Mode) -> int:
        backward = {Mode.BACKWARD_DATA: self.num_output, Mode.BACKWARD_WEIGHTS: self.n}
        return backward.get(mode, self.features)

    def inputs(self, mode: Mode) -> dict[str, Input]:
        given = super().inputs(mode)
        if self.weights == "same" or "w" not in given:
            return given
        # A matrix in every layout, so that a group is the same weights in each.
        return given | self.stored("w", replace(given["w"], shape=(self.num_output, self.features)))

    def cut_axes(self, tensors: Mapping[str, Spec]) -> dict[str, int]:
        """By outputs where the weights are the bulk: in float64 they may not fit in memory."""
        if "y" not in tensors or self.n >= self.num_output:
            return super().cut_axes(tensors)
        by_output = [name for name, spec in tensors.items() if spec.shape[0] == self.num_output]
        return dict.fromkeys(by_output, 0) | {"y": 1}

    def reference(self, xp: ArrayModule, mode: Mode, given: Arrays) -> Arrays:
        flat = {name: array.reshape(len(array), -1) for name, array in given.items()}
        if mode is Mode.BACKWARD_WEIGHTS:
            dw = flat["dy"].T @ flat["x"]
            return {"dw": dw.reshape(self.weights_shape)} | self.bias_gradient(given)
        if mode is Mode.BACKWARD_DATA:
            return {"dx": (flat["dy"] @ flat["w"]).reshape(-1, *self.input_shape[1:])}
        y = flat["x"] @ dequantised(flat, "w").T
        return {"y": self.with_bias(y.reshape(*y.shape, *self.unit_image), given)}
