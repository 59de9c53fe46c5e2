"""What the layers' files make their plans with."""

import math
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np

from layermark.backends.onednn._api import DNNL
from layermark.backends.onednn._engine import Engine, data_type
from layermark.backends.onednn._memory import BLOCKS, View, in_stored_order
from layermark.backends.onednn._plan import Binary, Plan, Unary
from layermark.core.axes import Layout, Mode
from layermark.core.case import Case
from layermark.core.errors import Unsupported
from layermark.core.tensors import Arrays, Shape
from layermark.layers._windows import Axis

TAGS = {Layout.NCHW: "nchw", Layout.NHWC: "nhwc", Layout.NC1HWC0: "nChw16c"}

# What each layer's `tags` may offer for the layout `any`.
LIBRARY_CHOOSES = ("any",)
WORTH_TRYING = ("nhwc", "nChw16c", "nChw8c", "nchw")  # where oneDNN will not choose
# These differ only in a network, where one of them may need no reorder.
ROWS_ALIKE = ("nchw", "nhwc")
ALL_ALIKE = (*ROWS_ALIKE, "nChw16c", "nChw8c")


@dataclass(frozen=True)
class Planner:
    """Describes a case's tensors in one layout."""

    library: Engine
    case: Case
    inputs: Arrays
    tag: str
    cleanup: ExitStack

    @property
    def engine(self) -> int:
        return self.library.handle

    @property
    def mode(self) -> Mode:
        return self.case.mode

    @property
    def itemsize(self) -> int:
        return self.case.precision.dtype.itemsize

    @property
    def forward_pass(self) -> tuple[int, str]:
        """The first two arguments of every forward primitive."""
        return (
            self.engine,
            f"dnnl_forward_{'inference' if self.mode is Mode.INFERENCE else 'training'}",
        )

    def memory(self, shape: Shape, tag: str | None = None, dtype: Any = None) -> int:
        stored = np.dtype(dtype or self.case.precision.dtype)
        return self.library.describe(shape, stored, tag or self.tag, self.cleanup)

    def window(self, whole: int, shape: Shape, corner: Sequence[int]) -> int:
        arguments = ("dnnl_memory_desc_create_submemory", whole, shape, corner)
        return self.library.create("memory_desc", *arguments, cleanup=self.cleanup)

    def strided(self, shape: Shape, strides: Shape) -> int:
        function, dtype = "dnnl_memory_desc_create_with_strides", self.case.precision.dtype
        arguments = (function, len(shape), shape, data_type(dtype), strides)
        return self.library.create("memory_desc", *arguments, cleanup=self.cleanup)

    def pads(self, channels: int) -> bool:
        """Whether this layout fills up the last block of so many channels with zeros."""
        return channels % BLOCKS.get(self.tag, 1) != 0

    def rows(self, shape: Shape, dtype: Any = None) -> int:
        """Each image as one row, for layers that treat all of its elements alike."""
        if self.pads(shape[1]):
            raise Unsupported("oneDNN would take the padding of the last block for channels")
        return self.memory((shape[0], math.prod(shape[1:])), "plain", dtype)

    def as_rows(self) -> dict[str, View]:
        """The views that go with `rows`: the elements stay in the order that was asked for."""
        names = (*self.case.inputs, *self.case.outputs)
        return dict.fromkeys(names, lambda array: in_stored_order(array, self.tag))

    def either(self, forward: Plan, backward: str, *arguments: object) -> Plan:
        """`forward`, or in a backward mode the primitive `backward` that belongs to it."""
        if not self.mode.is_backward:
            return forward
        return Plan(backward, (self.engine, *arguments), forward, views=forward.views)

    def weighted(
        self,
        family: str,
        tensors: tuple[int, int, int | None, int],
        algorithm: Sequence[str] = (),
        geometry: Sequence[object] = (),
        weights_view: View | None = None,
    ) -> Plan:
        """The pass of a layer whose tensors are x, the weights, the bias and y."""
        x, weights, _, y = tensors
        views = dict.fromkeys(("w", "dw"), weights_view) if weights_view else {}
        arguments = (*self.forward_pass, *algorithm, *tensors, *geometry)
        forward = Plan(f"{family}_forward", arguments, views=views)
        used = (x, weights, y) if self.mode is Mode.BACKWARD_DATA else tensors
        return self.either(forward, f"{family}_{self.mode}", *algorithm, *used, *geometry)

    def reorder(self, source: tuple[str, int], target: tuple[str, int]) -> Plan:
        """Each end is a tensor's name and its descriptor."""
        arguments = (source[1], self.engine, target[1], self.engine)
        return Plan("reorder", arguments, names={"SRC": source[0], "DST": target[0]})

    def copy(self, x_tag: str | None = None) -> Plan:
        x, y = (self.memory(self.case.layer.input_shape, tag) for tag in (x_tag, self.tag))
        if self.mode.is_backward:
            return self.reorder(("dy", y), ("dx", x))
        return self.reorder(("x", x), ("y", y))

    def chain(
        self, result: str, start: str, first: Binary, *then: Unary | Binary, start_shape: Shape = ()
    ) -> Plan:
        """Functions of each element of `start`, in one pass: a primitive and its post-ops."""
        data = self.memory(self.case.layer.output_shape)
        source = self.memory(start_shape) if start_shape else data
        arguments = (self.engine, f"dnnl_binary_{first.function}", source, first.descriptor, data)
        names = {"SRC": start, "SRC_1": first.operand, "DST": result}
        return Plan("binary", arguments, names=names, then=then)

    @property
    def ends(self) -> tuple[str, str]:
        """What the pass reads, and what it writes."""
        return ("dy", "dx") if self.mode.is_backward else ("x", "y")


def several_sources(names: Iterable[str]) -> dict[str, str]:
    return {f"MULTIPLE_SRC+{position}": name for position, name in enumerate(names)}


def normalisation_flags(*names: str) -> int:
    return sum(DNNL.enums["dnnl_normalization_flags_t"][f"dnnl_{name}"] for name in names)


def padding(axes: Sequence[Axis]) -> tuple[list[int], ...]:
    """The dilations, which oneDNN counts from zero, and the padding at each end."""
    return [a.dilation - 1 for a in axes], [a.pad for a in axes], [a.pad_end for a in axes]
