"""What every layer has: keys, shapes, the tensors of each pass, and a reference."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import MISSING, dataclass, fields, replace
from functools import cache
from operator import attrgetter
from typing import Annotated, Any, ClassVar, Protocol, Self, get_type_hints

from layermark.core.axes import Mode, Precision
from layermark.core.errors import BadInput, BadKey
from layermark.core.tensors import ArrayModule, Arrays, Input, Output, Role, Shape, Spec
from layermark.core.values import Parser, parse_key, shorten, spell, suggestion, switch, whole

Count = Annotated[int, whole(1)]
Margin = Annotated[int, whole(0)]
Switch = Annotated[bool, switch]

MOST_ELEMENTS = 2**40

_AXIS = re.compile(r"_[dhw](?=$|_end$)")


def shorthand(key: str) -> str:
    """The key that sets this one on every axis: `pad` for `pad_h`, `pad_end` for `pad_w_end`."""
    return _AXIS.sub("", key)


def _on_axis(key: str, axis: str) -> str:
    """The like key of another axis: `pad_d_end` for `pad_h_end` and `d`."""
    return _AXIS.sub(f"_{axis}", key)


@cache
def _is_of_depth(key: str) -> bool:
    return shorthand(key) != key == _on_axis(key, "d")


def check_sizes(*shapes: Shape) -> None:
    if (largest := max(map(math.prod, shapes))) > MOST_ELEMENTS:
        raise BadInput(f"a tensor of {largest:.3g} elements is past the limit of 2^40")


class Definition(Protocol):
    """The tensors of each pass and their reference: a layer, or its form in int8."""

    def inputs(self, mode: Mode) -> dict[str, Input]: ...

    def outputs(self, mode: Mode) -> dict[str, Output]: ...

    def reference(self, xp: ArrayModule, mode: Mode, given: Arrays) -> Arrays: ...


@dataclass(frozen=True)
class Dimension:
    """A layer's own name for an axis of its first input, as in `heads = Dimension("c")`.

    Users type either name, and the layer prints its own. Case ids and the columns of the results
    use the letter. A layer that names any axis has no d, and those of c, h and w that it does
    not name are 1. A size that is no axis of the first input is an ordinary key.
    """

    axis: str

    def __get__(self, layer: "Layer", owner: type) -> int:
        size: int = getattr(layer, self.axis)
        return size


@dataclass(frozen=True, kw_only=True)
class Layer(ABC):
    """One layer at one size. Each field is a key that users type, annotated with its parser.

    The string below a field is its meaning, from which `make docs` writes the manual's tables.
    One string covers a key's forms for all axes, such as `pad_h` and `pad_w`.

    A reference takes the batch size and the channel count from its arrays where the layer
    allows it, because large cases are verified in pieces cut along `cut_axes`.
    """

    kind: ClassVar[str]
    needs_image: ClassVar[bool] = False  # if not, h and w may both be left out
    is_row_major: ClassVar[bool] = False  # its tensors are no images, and no layout applies
    is_channelwise: ClassVar[bool] = False  # it has no weights, and treats each channel alike
    follows: ClassVar[Mapping[str, str]] = {}  # keys whose default is another key's value
    examples: ClassVar[tuple[str, ...]]  # small and awkward: the conformance suite

    n: Count
    """The batch size."""
    c: Count
    """The input's channels."""
    d: Annotated[int | None, whole(1)] = None
    """The input's depth. A layer without it is 2-D."""
    h: Count
    """The input's height."""
    w: Count
    """The input's width."""

    @property
    def modes(self) -> tuple[Mode, ...]:
        return (Mode.INFERENCE, Mode.FORWARD, Mode.BACKWARD_DATA)

    @property
    def has_algorithms(self) -> bool:
        return False

    @property
    def has_halo(self) -> bool:
        """Whether its images are to lie in memory with unused cells around them."""
        return False

    @property
    def independent_axis(self) -> int | None:
        """One along which all tensors but the weights can be cut alike, if there is one."""
        return 1 if self.is_channelwise and self.c > self.n else 0

    def cut_axes(self, tensors: Mapping[str, Spec]) -> dict[str, int]:
        """The axis along which the verifier may cut each tensor. The others it keeps whole."""
        if (axis := self.independent_axis) is None:
            return {}
        return {name: axis for name, spec in tensors.items() if spec.role is not Role.WEIGHTS}

    @property
    def in_int8(self) -> Definition | None:
        return None

    @property
    def precisions(self) -> tuple[Precision, ...]:
        """Those in which its forward pass has a meaning."""
        return tuple(each for each in Precision if self.in_int8 or not each.is_quantised)

    def without_int8_keys(self) -> Self:
        return self

    @property
    def shape_keys(self) -> str:
        """The axes of its input and of its output."""
        return "nchw" if self.d is None else "ncdhw"

    @property
    def image_keys(self) -> str:
        return self.shape_keys[2:]

    @property
    def image_axes(self) -> tuple[int, ...]:
        return tuple(range(2, len(self.shape_keys)))

    @property
    def unit_image(self) -> Shape:
        return (1,) * len(self.image_keys)

    @property
    def input_shape(self) -> Shape:
        return tuple(getattr(self, key) for key in self.shape_keys)

    @property
    def output_shape(self) -> Shape:
        return self.input_shape

    @abstractmethod
    def inputs(self, mode: Mode) -> dict[str, Input]: ...

    @abstractmethod
    def outputs(self, mode: Mode) -> dict[str, Output]: ...

    @abstractmethod
    def flops(self, mode: Mode) -> int: ...

    @abstractmethod
    def reference(self, xp: ArrayModule, mode: Mode, given: Arrays) -> Arrays:
        """The outputs of one pass, computed in the precision of the arrays given."""

    def parts(self, mode: Mode) -> list[tuple["Layer", Mode]]:
        """The passes of simpler layers that do the same work, one after the other."""
        return []

    def condition(self, mode: Mode, inputs: Arrays) -> None:  # noqa: B027 - most need none
        """Move random inputs, in place, off the points where correct kernels may disagree."""

    def axis_named(self, key: str, letter: str) -> int:
        if letter not in self.shape_keys:
            raise BadKey(key, f"{key}={getattr(self, key)} needs d, the depth of a 3-D input")
        return self.shape_keys.index(letter)

    def along_axes(self, key: str) -> tuple[int, ...]:
        """The values of a shorthand such as `pad_end`, in the order (d,) h, w."""
        values: tuple[int, ...] = attrgetter(*self.spellings()[key][-3 if self.d else -2 :])(self)
        return values

    def with_batch(self, n: int) -> Self:
        return self if n == self.n else replace(self, n=n)._checked()

    def _checked(self) -> Self:
        layer = self.settled()
        check_sizes(layer.input_shape, layer.output_shape)
        return layer

    def warnings(self) -> list[str]:
        """What to tell a user whose keys are valid, but probably not what was meant."""
        return []

    def settled(self) -> Self:
        """The one spelling of this layer, so that equal layers are equal. Refuses nonsense."""
        return self

    @classmethod
    @cache
    def parsers(cls) -> dict[str, Parser[Any]]:
        hints = get_type_hints(cls, include_extras=True)
        return {field.name: hints[field.name].__metadata__[0] for field in fields(cls)}

    @classmethod
    @cache
    def dimensions(cls) -> dict[str, str]:
        """The layer's own names for axes, by letter: {"c": "heads"}."""
        members = (item for base in reversed(cls.__mro__) for item in vars(base).items())
        return {each.axis: name for name, each in members if isinstance(each, Dimension)}

    @classmethod
    @cache
    def spellings(cls) -> dict[str, tuple[str, ...]]:
        """Every key that users may type, shorthands first, and the fields that it sets."""
        names = tuple(cls.parsers())
        shorthands = {
            short: tuple(name for name in names if shorthand(name) == short)
            for short in map(shorthand, names)
            if short not in names
        }
        own = {name: (axis,) for axis, name in cls.dimensions().items()}
        return shorthands | own | {name: (name,) for name in names}

    @classmethod
    def from_keys(cls, keys: Mapping[str, str], **implied: int) -> Self:
        """Build a layer from typed text. `pad_h` beats `pad`, in whichever order they come.

        `implied` has the sizes, by letter, of the axes that the keys may leave out.
        """
        spellings, parsers, names = cls.spellings(), cls.parsers(), cls.dimensions()
        for axis, name in names.items():
            if axis in keys and name in keys:
                raise BadKey(name, f"{axis} is another name for {name}; give only one of them")
        keys = {a: str(size) for a, size in implied.items() if names.get(a) not in keys} | {**keys}
        for key in keys:
            if key not in spellings:
                hint = suggestion(key, spellings)
                raise BadKey(key, f"{cls.kind} has no key {shorten(key)}; {hint}")
        values = {
            name: parse_key(key, keys[key], parsers[name])
            for key, names in spellings.items()
            if key in keys
            for name in names
            if "d" in keys or name == key or not _is_of_depth(name)
        }
        return cls(**cls._completed(values))._checked()

    @classmethod
    def _completed(cls, values: dict[str, Any]) -> dict[str, Any]:
        if names := cls.dimensions():
            unnamed = {axis: None if axis == "d" else 1 for axis in "cdhw" if axis not in names}
            for axis, size in unnamed.items():
                if values.get(axis, size) != size:
                    own = ", ".join(({"n": "n"} | names).values())
                    raise BadKey(axis, f"{cls.kind} takes no {axis}; its dimensions are {own}")
            values = values | {axis: 1 for axis in unnamed if axis != "d"}
        elif not cls.needs_image and not {"h", "w"} & set(values):
            values = values | {"h": 1, "w": 1}
        if "d" not in values:
            values = cls._without_depth(values)
        required = [f.name for f in fields(cls) if f.default is MISSING]
        missing = [name for name in required if name not in values and name not in cls.follows]
        if missing:
            wanted = _compact(dict.fromkeys(missing, ""), "dhw" if "d" in values else "hw")
            raise BadInput(f"{cls.kind} needs {', '.join(names.get(k, k) for k in wanted)}")
        defaults = {f.name: f.default for f in fields(cls) if f.default is not MISSING}
        known = defaults | values
        leaders = {name: cls.spellings()[leader][0] for name, leader in cls.follows.items()}
        return {name: known[leader] for name, leader in leaders.items()} | known

    @classmethod
    def _without_depth(cls, values: dict[str, Any]) -> dict[str, Any]:
        """In 2-D the keys of depth do nothing. A table with such columns may say as much."""
        neutral = {name: 0 if "pad" in name else 1 for name in cls.parsers() if _is_of_depth(name)}
        for name, value in neutral.items():
            if values.get(name, value) != value:
                raise BadKey(name, f"{name}={values[name]} needs d, the depth of a 3-D input")
        return values | neutral

    def settings(self) -> dict[str, str]:
        """The keys that are not at their default. Case ids are made of these."""
        defaults = self._defaults(is_3d=bool(self.d))
        defaults = defaults | {
            n: getattr(self, k) for n, k in self.follows.items() if n in defaults
        }
        return {n: spell(v) for n, usual in defaults.items() if (v := getattr(self, n)) != usual}

    @classmethod
    @cache
    def _defaults(cls, is_3d: bool) -> dict[str, Any]:
        return {f.name: f.default for f in fields(cls) if is_3d or not _is_of_depth(f.name)}

    def __str__(self) -> str:
        keys = _compact(self.settings(), self.image_keys)
        if names := self.dimensions():
            unnamed = {"c", "h", "w"} - names.keys()
            keys = {names.get(key, key): value for key, value in keys.items() if key not in unnamed}
        return " ".join([self.kind, *(f"{key}={value}" for key, value in keys.items())])


def _compact(keys: dict[str, str], axes: str) -> dict[str, str]:
    """Use a shorthand wherever all the axes agree."""

    def is_square(key: str) -> bool:
        return all(keys.get(_on_axis(key, axis)) == keys[key] for axis in axes)

    return {shorthand(key) if is_square(key) else key: value for key, value in keys.items()}
