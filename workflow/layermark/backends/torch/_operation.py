"""What a layer's file is given, and what it answers: its forward pass in PyTorch's terms."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from torch import Tensor

from layermark.core.axes import Layout, Mode, Precision
from layermark.core.tensors import Arrays, Shape


@dataclass(frozen=True)
class TensorForm:
    """How a call wants one of the layer's tensors. Getting to it and back is not timed."""

    shape: Shape
    order: tuple[int, ...] = ()  # of the axes, before reshaping
    flipped: tuple[int, ...] = ()
    dtype: type | None = None  # of an input that PyTorch takes in another type

    @classmethod
    def rows(cls, shape: Shape, layout: Layout) -> Self:
        """Each image as one row, in the order of its memory."""
        return cls((shape[0], math.prod(shape[1:])), layout.order(len(shape)))

    def of(self, tensor: Tensor) -> Tensor:
        tensor = tensor.flip(self.flipped) if self.flipped else tensor
        return (tensor.permute(self.order) if self.order else tensor).reshape(self.shape)

    def undone(self, tensor: Tensor, shape: Shape) -> Tensor:
        order = self.order or tuple(range(len(shape)))
        back = list(map(order.index, range(len(order))))
        tensor = tensor.reshape([shape[axis] for axis in order]).permute(back)
        return tensor.flip(self.flipped) if self.flipped else tensor


FLAT = TensorForm((-1,))


class CallSetting(NamedTuple):
    mode: Mode
    precision: Precision
    layout: Layout  # nchw or nhwc
    device: str  # its kind
    inputs: Arrays
    address: str = "cpu"  # of the device, for tensors that an operation keeps for itself


@dataclass(frozen=True)
class Operation:
    """Autograd makes the backward passes of it. A gradient has the form of its tensor."""

    name: str
    call: Callable[..., Tensor | Sequence[Tensor]]
    takes: Sequence[str] = ("x",)
    gives: Sequence[str] = ("y",)
    forms: Mapping[str, TensorForm] = field(default_factory=dict)
    constants: Sequence[str] = ()  # inputs that have no gradient
    draws_mask: bool = False
    flags: Sequence[str] = ()


# The layer is a copy. PyTorch would hand on a view, and `_kernel` makes a copy of any view.
COPY = Operation("", lambda x: x)


def margins(pairs: Sequence[tuple[int, int]]) -> list[int]:
    """Each axis's padding before and after, as `pad` takes it: from the last axis."""
    return [margin for pair in reversed(pairs) for margin in pair]
