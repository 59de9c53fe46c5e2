"""One call of a PyTorch operator, without the data of its tensors."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from layermark.core.tensors import Shape
from layermark.workloads.readers.draft import LayerDraft


class Operand(NamedTuple):
    shape: Shape
    strides: Shape
    dtype: str
    writer: int | None  # the position of the call that wrote it
    follows_input: bool  # False for weights, and for what is computed from them alone
    needs_gradient: bool

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def order(self) -> list[int]:
        """Its axes longer than one, from the outermost in memory to the innermost."""
        axes = (axis for axis, size in enumerate(self.shape) if size > 1)
        return sorted(axes, key=lambda axis: -self.strides[axis])


@dataclass(frozen=True)
class Call:
    name: str  # without the underscores around it, so `add_` is `add`
    operator: str  # the outermost one, as PyTorch's profiler names it: aten::conv2d
    module: str
    arguments: Mapping[str, Any]  # by their names in the operator's schema
    records_gradient: bool
    results: list[Operand] = field(default_factory=list)

    def get(self, name: str, default: Any = None) -> Any:
        value = self.arguments.get(name)
        return default if value is None else value

    def along_axes(self, name: str, rank: int, default: Any = None) -> list[int]:
        """An argument such as `stride`, for which one number may stand for every axis."""
        values = self.get(name) or default
        values = values if isinstance(values, list) else [values]
        return values * rank if len(values) == 1 else values

    @property
    def operands(self) -> list[Operand]:
        lists = (each if isinstance(each, list) else [each] for each in self.arguments.values())
        return [each for values in lists for each in values if isinstance(each, Operand)]

    @property
    def x(self) -> Operand:
        return self.operands[0]

    @property
    def result(self) -> Operand:
        return self.results[0]

    @property
    def factors(self) -> list[Operand]:
        """The data and the weights of a layer that has a pass for the gradient of each."""
        if self.name in ("embedding", "index", "index_select"):
            return self.operands[1::-1]
        return self.operands[1:3] if self.name in ("addmm", "baddbmm") else self.operands[:2]


Readers = dict[str, Callable[[Call], LayerDraft]]
