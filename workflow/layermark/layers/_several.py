"""What layers with several inputs or outputs share: their names, and a tensor in parts."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Annotated, Any, Self

from layermark.core.errors import BadInput, BadKey
from layermark.core.layer import Layer
from layermark.core.tensors import Arithmetic, Array, Arrays, Input, Output, Shape
from layermark.core.values import choice, whole

MOST_OPERANDS = 64


def numbered(stem: str, count: int) -> list[str]:
    """x, x1, x2: the first is the one that a network hands on."""
    return [f"{stem}{position or ''}" for position in range(count)]


def _sizes(text: str) -> str:
    if not 2 <= len(sizes := text.split("+")) <= MOST_OPERANDS:
        raise BadInput(f"must be the sizes of 2 to {MOST_OPERANDS} parts, as in 64+32")
    return "+".join(str(whole(1)(size.strip())) for size in sizes)


@dataclass(frozen=True, kw_only=True)
class Parted(Layer):
    """A whole tensor and its parts along one axis. Each pass copies one way or the other."""

    axis: Annotated[str, choice(*"ncdhw")] = "c"
    """The axis along which the parts lie."""
    num_parts: Annotated[int, whole(2, MOST_OPERANDS)] = 2
    """The number of parts. An uneven split gives the first parts more."""
    sizes: Annotated[str | None, _sizes] = None
    """The size of each part, as in `64+32`, in place of `num_parts`."""

    @property
    @abstractmethod
    def even_sizes(self) -> list[int]:
        """Those of the parts where `sizes` is left out."""

    @property
    def axis_index(self) -> int:
        return self.axis_named("axis", self.axis)

    @property
    def independent_axis(self) -> int:
        return 1 if self.axis == "n" else 0

    @property
    def part_sizes(self) -> list[int]:
        return list(map(int, self.sizes.split("+"))) if self.sizes else self.even_sizes

    @property
    def part_shapes(self) -> list[Shape]:
        return list(map(self._shape_with, self.part_sizes))

    @property
    def whole_shape(self) -> Shape:
        return self._shape_with(sum(self.part_sizes))

    def _shape_with(self, size: int) -> Shape:
        shape, at = self.input_shape, self.axis_index
        return (*shape[:at], size, *shape[at + 1 :])

    @classmethod
    def _completed(cls, values: dict[str, Any]) -> dict[str, Any]:
        if "sizes" in values and values.get("num_parts") not in (
            None,
            values["sizes"].count("+") + 1,
        ):
            raise BadKey("num_parts", "sizes sets the number of parts; leave num_parts out")
        return super()._completed(values)

    def settled(self) -> Self:
        if not self.sizes:
            return self
        even = replace(self, num_parts=len(self.part_sizes), sizes=None)
        return even if even.part_sizes == self.part_sizes else replace(self, num_parts=2)

    def named_parts(self, stem: str) -> dict[str, Shape]:
        return dict(zip(numbered(stem, len(self.part_sizes)), self.part_shapes, strict=True))

    def cut(self, tensor: Array, stem: str) -> Arrays:
        before = (slice(None),) * self.axis_index
        ends = pairwise(accumulate(self.part_sizes, initial=0))
        parts = (tensor[*before, start:end] for start, end in ends)
        return dict(zip(self.named_parts(stem), parts, strict=True))


def read(shapes: dict[str, Shape]) -> dict[str, Input]:
    return {name: Input(shape) for name, shape in shapes.items()}


def copied(shapes: dict[str, Shape]) -> dict[str, Output]:
    return {name: Output(shape, arithmetic=Arithmetic.EXACT) for name, shape in shapes.items()}
