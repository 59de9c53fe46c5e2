"""The keys that users type, with the meanings that stand beside their parsers in the code."""

import ast
import inspect
from collections.abc import Callable
from dataclasses import MISSING, fields
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from layermark.config.axes import AXES, default_of
from layermark.config.keys import SETTINGS, Config
from layermark.core.layer import Layer, shorthand
from layermark.core.values import spell


class Key(NamedTuple):
    name: str
    parser: Callable
    default: str
    meaning: str
    forms: tuple[str, ...] = ()  # its other names, such as pad_h and pad_w for pad


class Undescribed(Exception):
    """Something that the manual must list has no description in the code."""


@cache
def _strings_below(cls):
    """Python keeps no attribute's docstring, so they are read from the source."""
    (definition,) = ast.parse(inspect.getsource(cls)).body
    found = {}
    for statement, below in pairwise(definition.body):
        match statement, below:
            case (
                ast.AnnAssign(target=ast.Name(name)) | ast.Assign(targets=[ast.Name(name)]),
                ast.Expr(ast.Constant(str(text))),
            ):
                found[name] = " ".join(text.split())
    return found


def meaning_of(cls, *names):
    """The string below one of these attributes, in the nearest class that has such a string."""
    for base in (base for base in cls.__mro__ if base.__module__.startswith("layermark.")):
        for name in names:
            if meaning := _strings_below(base).get(name):
                return meaning
    raise Undescribed(
        f"{cls.__name__}.{names[0]} has no description. In {inspect.getsourcefile(cls)}, "
        'write one on the line below it, as in """The number of heads."""'
    )


def setting_keys():
    return [
        Key(name, key.parser, key.default or f"`{spell(getattr(Config, name))}`", key.meaning)
        for name, key in SETTINGS.items()
    ]


def axis_keys():
    return [Key(name, key.parser, default_of(name), key.meaning) for name, key in AXES.items()]


def shape_keys():
    return [
        Key(name, parser, "", meaning_of(Layer, name)) for name, parser in Layer.parsers().items()
    ]


def layer_keys(layer):
    """All but n, c, d, h and w, unless the layer gives one of those a name or a default."""
    groups, own_names = {}, layer.dimensions()
    for field in fields(layer):
        is_plain = field.name in Layer.parsers() and field.default in (MISSING, None)
        if field.name in own_names or not is_plain:
            groups.setdefault(own_names.get(field.name) or shorthand(field.name), []).append(field)
    keys = []
    for name, group in groups.items():
        names = [field.name for field in group]
        meaning = meaning_of(layer, *([name] if name in own_names.values() else names))
        forms = tuple(each for each in names if each != name)
        keys.append(Key(name, layer.parsers()[names[0]], _default(layer, group[0]), meaning, forms))
    return keys


def _default(layer, field):
    if leader := layer.follows.get(field.name):
        return f"as `{shorthand(leader)}`"
    if field.default is MISSING:
        return "required"
    return "" if field.default is None else f"`{spell(field.default)}`"
