"""The axes of the matrix: their names, their values, and what they are if nobody says."""

import re
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from layermark.backends import NAMES, backend_type
from layermark.config.contenders import AUTO, parse_contender
from layermark.core.axes import parse_layout, parse_mode, parse_precision
from layermark.core.contender import Contender
from layermark.core.errors import BadInput, Place, reported_at
from layermark.core.values import Parser, byte_size, choice, parse_key, shorten, whole
from layermark.layers._stored_weights import parse_weights

Axes = Mapping[str, tuple[Any, ...]]
# Those that a contender may set for itself.
_CONTENDER_AXES = (
    "precision",
    "layout",
    "weights",
    "group_size",
    "threads",
    "cache",
    "algorithm",
    "workspace_limit",
    "device",
)


def _or_auto(parser: Parser[Any], *words: str) -> Parser[Any]:
    return lambda text: None if text.lower() in ("auto", *words) else parser(text)


def _device(text: str) -> str:
    kinds = sorted({kind for name in NAMES for kind in backend_type(name).device_types()})
    word, colon, number = (f"gpu:{text}" if text.isdigit() else text).partition(":")
    kind = choice("auto", *kinds, cuda="gpu")(word)
    if colon and (kind in ("auto", "cpu") or not re.fullmatch(r"\d{1,3}", number)):
        raise BadInput(f"{shorten(text)} is not a kind of card with its number, such as gpu:1")
    return f"{kind}:{int(number)}" if colon else kind


def _contender(text: str, folder: Path = Path()) -> Contender:
    return parse_contender(text, folder, {key: PARSERS[SPELLINGS[key]] for key in _CONTENDER_AXES})


def _algorithm(text: str) -> str:
    if not re.fullmatch(r"\w[\w:+.#= -]{0,99}", text):
        raise BadInput(f"{shorten(text)} is not fastest, heuristic, all, dnnmark or a name")
    return text.lower()


PARSERS: dict[str, Parser[Any]] = {
    "backends": _contender,
    "modes": parse_mode,
    "batch_sizes": whole(1),
    "precisions": parse_precision,
    "layouts": parse_layout,
    "weights": parse_weights,
    "group_size": whole(1),
    "threads": _or_auto(whole(1, 4096), "all"),
    "cache": _or_auto(choice("hot", "cold")),
    "algorithm": _algorithm,
    "workspace_limit": byte_size,
    "device": _or_auto(_device),
}

DEFAULTS: Axes = dict.fromkeys(PARSERS, (None,)) | {
    "backends": (AUTO,),
    "modes": ("forward", "backward"),
    "batch_sizes": (1,),
    "precisions": ("f32",),
    "layouts": ("nchw",),
    "algorithm": ("fastest",),
}

# A list is an axis whether its key is singular or plural.
SPELLINGS = {name: name for name in PARSERS} | {
    spelling: name
    for name in PARSERS
    for spelling in (name.removesuffix("s"), name.removesuffix("s") + "s")
}


def parse_axis(name: str, texts: Iterable[tuple[str, Place]]) -> tuple[Any, ...]:
    values: dict[Any, None] = {}
    for text, place in texts:
        beside_the_config = partial(_contender, folder=Path(place.source).parent)
        with reported_at(place):
            parser = beside_the_config if name == "backends" else PARSERS[name]
            values[parse_key(name, text, parser)] = None
    return tuple(values)
