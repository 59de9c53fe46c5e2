"""A pass as cuDNN's graph API is told of it. These are plain values, made with no library."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

from layermark.core.axes import Layout
from layermark.core.format import Format
from layermark.core.tensors import Shape

T = TypeVar("T")


class View(NamedTuple):
    """A way to index one of the case's tensors, a constant `zeros` or `ones`, or a spare one."""

    name: str
    shape: Shape
    order: tuple[int, ...]  # of its axes in memory, from the outermost
    format: Format | None = None  # whatever the case's precision

    @classmethod
    def of(cls, name: str, shape: Shape, layout: Layout = Layout.NCHW) -> "View":
        return cls(name, shape, layout.order(len(shape)))

    def holding(self, stored: Format | None) -> "View":
        return self._replace(format=stored)

    @property
    def strides(self) -> list[int]:
        inner = (self.order[self.order.index(axis) + 1 :] for axis in range(len(self.shape)))
        return [math.prod(self.shape[axis] for axis in axes) for axes in inner]


class Member(NamedTuple):
    """Of one of the frontend's enums."""

    enum: str
    name: str


@dataclass(frozen=True, eq=False)
class GraphOperation:
    """A float among its operands is a scalar tensor, and an operation stands for its result."""

    method: str  # of the frontend's `pygraph`
    operands: tuple["Operand", ...]
    settings: Mapping[str, Any]
    result: View | None = None  # describes a result that is not stored, where it is unlike the rest

    def into(self, *results: View | None) -> "Graph":
        return Graph({self: results})


Operand = View | GraphOperation | Member | float | None


def op(method: str, *operands: Operand, **settings: object) -> GraphOperation:
    return GraphOperation(method, operands, settings)


class Graph(NamedTuple):
    ends: Mapping[
        GraphOperation, tuple[View | None, ...]
    ]  # those that store their results, and where
    allows_tf32: bool = True  # if the case does

    def followed_by(self, *operations: GraphOperation) -> "Graph":
        """Each takes the result so far, and then its own operands."""
        ((last, results),) = self.ends.items()
        for each in operations:
            last = replace(each, operands=(last, *each.operands))
        return self._replace(ends={last: results})

    @property
    def operations(self) -> list[GraphOperation]:
        """Each once, and after those that it reads."""
        ordered: dict[GraphOperation, None] = {}

        def visit(operands: Iterable[Operand]) -> None:
            for each in operands:
                if isinstance(each, GraphOperation) and each not in ordered:
                    visit(each.operands)
                    ordered[each] = None

        visit(self.ends)
        return list(ordered)

    def _operands(self, kind: type[T]) -> list[T]:
        found = (each for o in self.operations for each in o.operands if isinstance(each, kind))
        return list(dict.fromkeys(found))

    @property
    def inputs(self) -> list[View]:
        named = (
            v for each in self.operations for v in each.settings.values() if isinstance(v, View)
        )
        return list(dict.fromkeys([*self._operands(View), *named]))

    @property
    def scalars(self) -> list[float]:
        return self._operands(float)

    @property
    def results(self) -> list[View]:
        return [view for views in self.ends.values() for view in views if view]

    @property
    def views(self) -> list[View]:
        """Uids count from one, through these and then the scalars."""
        return [*self.inputs, *self.results]

    @property
    def convolves(self) -> bool:
        return self.operations[0].method.startswith("conv")

    @property
    def multiplies(self) -> bool:
        return self.convolves or any(
            each.method.startswith(("matmul", "sdpa")) for each in self.operations
        )

    def __str__(self) -> str:
        return " + ".join(dict.fromkeys(operation.method for operation in self.operations))


class Formulation(NamedTuple):
    """One way to put a pass to cuDNN. Engines go by the form, so a search covers several."""

    graph: Graph
    name: str = "{}"  # around the name of a plan
    sequel: Graph | None = None  # a lesser graph that runs afterwards, and is not searched
    prelude: Graph | None = None  # the forward pass that saves what this one reads; not timed
