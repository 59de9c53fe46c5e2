"""A layer's keys as columns. They are worked out from `params`, so they never disagree with it."""

from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache

from layermark.analysis.sheets import Columns, Row
from layermark.core.errors import BadInput
from layermark.core.values import spell
from layermark.layers import is_network, parse_layer


@lru_cache(1 << 16)
def keys_of(params: str) -> Mapping[str, object]:
    """Every key of a layer, with its defaults. `kernel_size` is None if the kernel is not square.

    A network has none, and nor has a layer that only a later release knows.
    """
    if is_network(params):
        return {}
    try:
        layer = parse_layer(params)
    except BadInput:
        return {}
    keys = {}
    for key, names in layer.spellings().items():
        is_2d_shorthand = len(names) == 3 and not layer.d  # its first name is that of the depth
        first, *others = (getattr(layer, name) for name in names[is_2d_shorthand:])
        value = first if first is None or isinstance(first, int | float) else spell(first)
        keys[key] = value if all(other == first for other in others) else None
    return keys


def varying_keys(rows: Iterable[Row], taken: Collection[str]) -> Columns:
    """The keys that differ between rows and that some row states, except the `taken` names."""
    every = dict.fromkeys(row["params"] for row in rows)
    stated = dict.fromkeys(word.partition("=")[0] for params in every for word in params.split())
    values: dict[str, set[object]] = {key: set() for key in stated if key not in taken}
    for params in every:
        for key, value in keys_of(params).items():
            if key in values:
                values[key].add(value)
    return {key: _type_of(own) for key, own in values.items() if len(own) > 1}


def _type_of(values: set[object]) -> type:
    types = {type(value) for value in values if value is not None}
    return float if types == {int, float} else types.pop() if len(types) == 1 else str


def with_keys(row: Row, keys: Columns) -> Row:
    """A key that the row's layer lacks is empty."""
    own = keys_of(row["params"])
    return row | {key: _cell(own.get(key), kind) for key, kind in keys.items()}


def _cell(value: object, kind: type) -> object:
    if kind is str:
        return "" if value is None else spell(value)
    return value
