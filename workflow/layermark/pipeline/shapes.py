"""The layers that `layermark check` tries: awkward sizes, and each option that a kernel takes."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import MISSING, dataclass, fields
from random import Random

from layermark.core.case import Case
from layermark.core.errors import BadInput
from layermark.core.layer import Layer, shorthand
from layermark.core.values import switch
from layermark.layers import split_layer

Keys = dict[str, str]

# One, primes, and a tile's size with one less and one more.
SIZES = (
    1,
    2,
    3,
    5,
    7,
    8,
    9,
    13,
    16,
    17,
    31,
    32,
    33,
    63,
    64,
    65,
    127,
    129,
    257,
    513,
    1025,
    2049,
    4097,
)
_MOST_FLOPS, _MOST_BYTES = 10**8, 1 << 23  # unless the layer that was typed is larger


@dataclass(frozen=True)
class Shapes:
    kind: type[Layer]
    base: Keys
    sizes: list[str]  # keys
    options: dict[str, list[str]]  # the values of each
    combined: list[Keys]  # options that the layer's examples set together

    @classmethod
    def around(cls, text: str, takes: Callable[[str], bool]) -> "Shapes":
        """`text` is a layer type, or a layer. A key that the kernel cannot see stays as typed."""
        kind, typed = split_layer(text)
        examples = [split_layer(f"{kind.kind} {keys}")[1] for keys in kind.examples]

        def is_taken(key: str) -> bool:
            """`pad_h` needs a parameter of its own: one that takes `pad` may expect a number."""
            axes = [name for name in kind.spellings()[key] if not name.startswith(f"{key}_d")]
            return takes(key) or takes(f"{key}_") or all(map(takes, axes))

        required = {each.name for each in fields(kind) if each.default is MISSING} | {"c"}
        sized = {key for key, names in kind.spellings().items() if required.issuperset(names)}
        base = typed or {
            key: value
            for key, value in examples[0].items()
            if is_taken(key) or (key in sized and key not in kind.follows)
        }
        layer = kind.from_keys(base)
        sizes = [
            key
            for key in base
            if key in sized and base[key].isdigit() and (is_taken(key) or _shows(layer, base, key))
        ]
        combined = [
            {k: v for k, v in e.items() if k not in sizes and is_taken(k)} for e in examples
        ]
        options: dict[str, list[str]] = {
            key: ["true", "false"] for key, parser in kind.parsers().items() if parser is switch
        }
        for key, value in (item for each in examples for item in each.items()):
            for each in dict.fromkeys((key, shorthand(key))):
                options.setdefault(each, []).append(value)
        options = {
            key: list(dict.fromkeys(values))
            for key, values in options.items()
            if is_taken(key) and key not in sizes
        }
        return cls(kind, base, sizes, options, combined)

    def candidates(self, seed: int, random_count: int) -> Iterator[Keys]:
        """One key changed at a time, and then random mixtures. Some are no valid layer."""
        yield self.base
        yield self.base | dict.fromkeys(self.sizes, "1")
        yield from (self.base | {key: value} for key, own in self.options.items() for value in own)
        yield from (self.base | each for each in self.combined)
        yield from (self.base | {key: str(size)} for size in SIZES for key in self.sizes)
        random, weights = Random(seed), [size**-0.7 for size in SIZES]
        for _ in range(random_count):
            options = {
                k: random.choice(v) for k, v in self.options.items() if random.random() < 0.3
            }
            yield (
                self.base
                | options
                | {k: str(random.choices(SIZES, weights)[0]) for k in self.sizes}
            )

    def simpler(self, keys: Keys) -> Iterator[Keys]:
        """Without one option, or with one size smaller: the smallest first."""
        yield from (
            {k: v for k, v in keys.items() if k != key} for key in keys if key in self.options
        )
        for key in sorted(self.sizes, key=lambda key: -int(keys[key])):
            smaller = (size for size in sorted({*range(1, 18), *SIZES}) if size < int(keys[key]))
            yield from (keys | {key: str(size)} for size in smaller)

    def layer(self, keys: Mapping[str, str]) -> Layer | None:
        """None if the keys are not valid together, or would take too long to verify."""
        with suppress(BadInput):
            layer, base = self.kind.from_keys(keys), self.kind.from_keys(self.base)
            own, typed = (Case(each, each.modes[0]) for each in (layer, base))
            is_quick = own.flops <= max(_MOST_FLOPS, typed.flops)
            if is_quick and own.least_bytes <= max(_MOST_BYTES, typed.least_bytes):
                return layer
        return None


def _shows(layer: Layer, keys: Keys, key: str) -> bool:
    """Whether the shapes of the inputs tell this size. A pooling's window is not among them."""
    with suppress(BadInput):
        other, mode = layer.from_keys(keys | {key: str(int(keys[key]) * 2)}), layer.modes[0]
        shapes = ([spec.shape for spec in each.inputs(mode).values()] for each in (layer, other))
        return next(shapes) != next(shapes)
    return False
