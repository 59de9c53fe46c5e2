"""Matmul: a batch of n * c matrix products, each with two operands of its own."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

from layermark.core.axes import Mode
from layermark.core.errors import BadKey
from layermark.core.layer import Count, Switch
from layermark.core.tensors import Arithmetic, ArrayModule, Arrays, Input, Output, Shape, Spec
from layermark.layers._stored_weights import StoredWeights, dequantised


class Matrices(NamedTuple):
    """A tensor as a product sees it. Its last two axes are stored row-major."""

    name: str
    stored: Shape
    is_transposed: bool = False

    @property
    def shape(self) -> Shape:
        *batch, rows, columns = self.stored
        return (*batch, columns, rows) if self.is_transposed else self.stored

    @property
    def batched_shape(self) -> Shape:
        """With one axis for the whole batch."""
        *batch, rows, columns = self.shape
        return (math.prod(batch), rows, columns)

    def transposed(self) -> "Matrices":
        return self._replace(is_transposed=not self.is_transposed)


class Product(NamedTuple):
    left: Matrices
    right: Matrices
    result: Matrices  # never transposed

    @classmethod
    def of(cls, left: Matrices, right: Matrices, result: Matrices) -> Self:
        if result.is_transposed:
            return cls(right.transposed(), left.transposed(), result.transposed())
        return cls(left, right, result)

    @property
    def inner(self) -> int:
        return self.left.shape[-1]


@dataclass(frozen=True, kw_only=True)
class Matmul(StoredWeights):
    """Each product has its own second operand, `w`. That is data, unless it has `weights`."""

    kind = "matmul"
    needs_image = True
    is_row_major = True
    examples = (
        "n=1 h=17 w=33 num_output=9",
        "n=2 c=3 h=5 w=7 num_output=4 transpose_a=true",
        "n=3 c=2 h=8 w=16 num_output=24 transpose_b=true",
        "n=2 h=6 w=1 num_output=5 transpose_a=true transpose_b=true",
        "n=1 h=5 w=48 num_output=9 transpose_b=true weights=int8",
        "n=1 h=3 w=64 num_output=16 weights=int4 group_size=32",
        "n=2 c=2 h=32 w=3 num_output=6 transpose_a=true weights=int8 group_size=16",
        "n=2 h=4 w=32 num_output=16 transpose_b=true weights=fp8_e5m2",
    )

    c: Count = 1
    """With `n`, the number of products in the batch."""
    num_output: Count
    """The number of columns of each result."""
    transpose_a: Switch = False
    """Whether the first operand, stored as `h` by `w`, is multiplied as its transpose."""
    transpose_b: Switch = False
    """Whether the second operand is stored as `num_output` by the inner size."""

    @property
    def modes(self) -> tuple[Mode, ...]:
        return (*super().modes, Mode.BACKWARD_WEIGHTS) if self.weights == "same" else super().modes

    @property
    def has_weights(self) -> bool:
        return self.weights != "same"

    @property
    def inner_sizes(self) -> tuple[int]:
        return (self.h if self.transpose_a else self.w,)

    @property
    def output_shape(self) -> Shape:
        return (self.n, self.c, self.w if self.transpose_a else self.h, self.num_output)

    @property
    def weights_shape(self) -> Shape:
        sides = (*self.inner_sizes, self.num_output)
        return (self.n, self.c, *(reversed(sides) if self.transpose_b else sides))

    def product(self, mode: Mode) -> Product:
        """Every pass is one batch of products."""
        x = Matrices("x", self.input_shape, self.transpose_a)
        w = Matrices("w", self.weights_shape, self.transpose_b)
        dy = Matrices("dy", self.output_shape)
        if mode is Mode.BACKWARD_DATA:
            return Product.of(dy, w.transposed(), x._replace(name="dx"))
        if mode is Mode.BACKWARD_WEIGHTS:
            return Product.of(x.transposed(), dy, w._replace(name="dw"))
        return Product(x, w, Matrices("y", self.output_shape))

    def settled(self) -> Self:
        if self.d is not None:
            raise BadKey("d", "matmul takes no d: it has n * c matrices of h by w")
        return super().settled()

    def cut_axes(self, tensors: Mapping[str, Spec]) -> dict[str, int]:
        """With no batch to cut, a large second operand is cut by outputs."""
        if "y" not in tensors or self.n > 1:
            return dict.fromkeys(tensors, 0)
        outputs_axis = 2 if self.transpose_b else 3
        return dict.fromkeys(tensors.keys() - {"x"}, outputs_axis) | {"y": 3}

    def inputs(self, mode: Mode) -> dict[str, Input]:
        product = self.product(mode)
        scales = {"w": product.inner**-0.5}  # so that outputs stay near one
        given = {
            name: Input(stored, scale=scales.get(name, 1.0))
            for name, stored, _ in (product.left, product.right)
        }
        if "w" in given:
            given |= self.stored("w", given["w"], inner_axis=-1 if self.transpose_b else -2)
        return given

    def outputs(self, mode: Mode) -> dict[str, Output]:
        product = self.product(mode)
        (name, shape, _), terms = product.result, product.inner
        typical = math.sqrt(terms) / 4 if mode is Mode.BACKWARD_WEIGHTS else 0.25
        return {name: Output(shape, arithmetic=Arithmetic.PRODUCTS, terms=terms, typical=typical)}

    def flops(self, mode: Mode) -> int:
        return 2 * math.prod(self.input_shape) * self.num_output

    def reference(self, xp: ArrayModule, mode: Mode, given: Arrays) -> Arrays:
        *factors, result = self.product(mode)
        left, right = (
            dequantised(given, name).swapaxes(2, 3) if is_transposed else dequantised(given, name)
            for name, _, is_transposed in factors
        )
        return {result.name: left @ right}
