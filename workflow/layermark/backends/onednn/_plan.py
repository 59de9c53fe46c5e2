"""How a layer's file states its primitives. A plan holds descriptors, and allocates nothing."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from layermark.backends.onednn._memory import View
from layermark.core.tensors import Array


class Unary(NamedTuple):
    """A function of each element, named as in dnnl_eltwise_*."""

    function: str
    alpha: float = 0
    beta: float = 0

    @property
    def arguments(self) -> tuple[str, float, float]:
        return f"dnnl_eltwise_{self.function}", self.alpha, self.beta


class Binary(NamedTuple):
    """A function of each element and of another tensor's, named as in dnnl_binary_*."""

    function: str
    operand: str
    descriptor: int


class Quantizer(NamedTuple):
    """The scales or the zero point of one of a primitive's tensors."""

    kind: str  # scales or zero_points
    role: str  # of that tensor, as in DNNL_ARG_*
    operand: str
    descriptor: int
    mask: int = 0  # a bit for each of the tensor's axes along which they vary
    groups: tuple[int, ...] = ()  # along the last two axes, how many elements share a scale
    dtype: np.dtype[Any] | None = None  # of the scales of weights that are decompressed


@dataclass(frozen=True)
class Plan:
    """One primitive. A role is a DNNL_ARG_*, or a sum such as MULTIPLE_SRC+2."""

    primitive: str  # as in dnnl_{primitive}_primitive_desc_create
    arguments: tuple[object, ...]
    forward: "Plan | None" = None  # of a backward pass
    names: Mapping[str, str] = field(default_factory=dict)  # of tensors in an unusual role
    views: Mapping[str, View] = field(default_factory=dict)
    finish: Mapping[str, Callable[[Array], Array]] = field(default_factory=dict)  # on reading
    then: Sequence[Unary | Binary] = ()  # post-ops
    quantizers: Sequence[Quantizer] = ()
    decompresses_to: str | None = None  # the dnnl_fpmath_mode_* of a product with integer weights
    constants: Mapping[str, Array] = field(default_factory=dict)
    offsets: Mapping[str, int] = field(default_factory=dict)  # by role: bytes into a stored tensor

    def given(self, **constants: Array) -> Self:
        """With tensors that the case lacks, or that oneDNN wants in a form of its own."""
        return replace(self, constants={**self.constants, **constants})


@dataclass(frozen=True)
class Steps:
    """Primitives that run in turn. Tensors of one name are the same bytes in all of them."""

    timed: Sequence[Plan]
    # How tensors are stored of which a primitive sees only a part, or another shape.
    stored: Mapping[str, int] = field(default_factory=dict)
    beforehand: Sequence[Plan] = ()  # a forward pass, whose results the timed ones read
    flags: tuple[str, ...] = ()
