"""What a pass of a layer reads and writes. Shapes are in NC(D)HW order, whatever the layout."""

import math
from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY, dataclass
from enum import Enum, auto
from typing import Any

import numpy as np

from layermark.core.axes import Layout, Precision
from layermark.core.format import BIT, F32, INT32, Format

Shape = tuple[int, ...]
Array = Any  # of NumPy or of CuPy
ArrayModule = Any  # numpy or cupy, called `xp`
Arrays = dict[str, Array]

_SLAB = 1 << 16  # elements


def slabs(array: Array) -> Iterator[Array]:
    """Views along the first axis: small enough for the cache, and few enough for a loop."""
    step = max(1, _SLAB * len(array) // array.size)
    return (array[start : start + step] for start in range(0, len(array), step))


class Role(Enum):
    DATA = auto()  # activations and their gradients
    WEIGHTS = auto()  # one copy serves the whole batch
    STATISTIC = auto()  # float32 in every precision
    MASK = auto()  # booleans
    INDEX = auto()  # positions in another tensor, or numbers of classes


_FORMATS = {Role.STATISTIC: F32, Role.MASK: BIT, Role.INDEX: INT32}


class Arithmetic(Enum):
    """How an output is computed, and so how much rounding it may show."""

    EXACT = auto()  # values are only selected or copied
    SUMS = auto()
    PRODUCTS = auto()  # a matrix product: the one place where tf32 applies
    CURVED = auto()  # exp, pow or division
    LOGARITHMIC = auto()  # those, and a logarithm
    CURVED_PRODUCTS = auto()  # matrix products with a curve between them
    ROUNDED = auto()  # to an integer


@dataclass(frozen=True)
class Spec:
    shape: Shape
    role: Role = Role.DATA
    _: KW_ONLY
    format: Format | None = None  # whatever the case's precision
    fixed_layout: Layout | None = None  # whatever the case's layout

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def format_in(self, precision: Precision) -> Format:
        return self.format or _FORMATS.get(self.role) or precision.data_format

    def dtype(self, precision: Precision) -> np.dtype[Any]:
        return self.format_in(precision).dtype

    def least_bytes(self, precision: Precision) -> int:
        return self.format_in(precision).bytes_of(self.size)


@dataclass(frozen=True, kw_only=True)
class Input(Spec):
    scale: float = 1.0  # the largest magnitude; for a mask, the share that is true
    positive: bool = False
    seed: int = 0
    needed: float = 1.0  # the share of it that a good kernel must read, as of an embedding table
    is_state: bool = False  # data that each layer of a model keeps for itself: cached keys, say
    is_table: bool = False  # a reference only indexes it, and so may get it as a `Table`


@dataclass(frozen=True)
class Table:
    """A large input of which a reference picks parts. Only those parts are converted."""

    stored: Array
    convert: Callable[[Array], Array]

    def __getitem__(self, index: object) -> Array:
        return self.convert(self.stored[index])


def indices(shape: Shape, count: int) -> Input:
    """Integers drawn evenly from 0 to `count - 1`. A reference gets them as integers."""
    return Input(shape, Role.INDEX, scale=count)


@dataclass(frozen=True, kw_only=True)
class Output(Spec):
    """An output that has the name of an input is updated in place."""

    arithmetic: Arithmetic
    terms: int = 1  # the length of the sum behind each element
    typical: float = 0.0  # errors are judged against this where the terms happen to cancel
    flag_if_absent: str | None = None  # set if a library may leave this output out
