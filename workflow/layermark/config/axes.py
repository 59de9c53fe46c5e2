"""The axes of the matrix: their names, their values, and what they are if nobody says."""

import re
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from layermark.backends import NAMES, backend_type
from layermark.config.contenders import AUTO, parse_contender
from layermark.core.axes import parse_layout, parse_mode, parse_precision
from layermark.core.contender import Contender
from layermark.core.errors import BadInput, Place, reported_at
from layermark.core.values import Parser, byte_size, choice, or_none, parse_key, shorten, whole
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


class Key(NamedTuple):
    """A key of the config. `--help`, the manual and the schema all take their words from here."""

    parser: Parser[Any]
    meaning: str
    default: str = ""  # in words, where the default is worked out later


def _device(text: str) -> str | None:
    if text.lower() == "auto":
        return None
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


AXES = {
    "backends": Key(
        _contender,
        f"The library to measure: `auto`, `{'`, `'.join(NAMES)}`. It may have settings, as in "
        "`onednn version=3.13`, or be your own kernel, as in `mine.py:softmax`.",
    ),
    "modes": Key(parse_mode, "The pass. `backward` is all the backward passes that a layer has."),
    "batch_sizes": Key(whole(1), "The batch size, `n`."),
    "precisions": Key(parse_precision, "The type of the data. `f32` is never TF32."),
    "layouts": Key(parse_layout, "The data's order in memory. `any` lets the library choose."),
    "weights": Key(
        parse_weights, "The format of the weights, in layers that have them.", "the layer's own"
    ),
    "group_size": Key(whole(1), "How many weights share a scale.", "the layer's own"),
    "threads": Key(
        or_none(whole(1, 4096), "all", "auto"),
        "The threads of a CPU backend. `all` is the cores of the node that measures.",
        "`all`",
    ),
    "cache": Key(
        or_none(choice("hot", "cold"), "auto"),
        "Whether the tensors start in the cache (`hot`) or in memory (`cold`). Layers that mostly "
        "read a large model's weights are cold unless you say otherwise.",
        "`hot` on a CPU, `cold` on a GPU",
    ),
    "algorithm": Key(
        _algorithm, "A convolution's algorithm: `fastest`, `heuristic`, `all`, `dnnmark` or a name."
    ),
    "workspace_limit": Key(
        byte_size, "The most scratch memory for a convolution, such as `0` or `256MiB`.", "`none`"
    ),
    "device": Key(
        _device,
        "`cpu`, `gpu` (any free card of the first one's model) or `gpu:N`. "
        "The backend `torch` also takes `npu`, `xpu` and `mps`.",
        "`auto`, the backend's own",
    ),
}
PARSERS = {name: key.parser for name, key in AXES.items()}

DEFAULTS: Axes = dict.fromkeys(PARSERS, (None,)) | {
    "backends": (AUTO,),
    "modes": ("forward", "backward"),
    "batch_sizes": (1,),
    "precisions": ("f32",),
    "layouts": ("nchw",),
    "algorithm": ("fastest",),
}


def default_of(name: str) -> str:
    """An axis's default, as the manual and `--help` show it."""
    values = (each.name if isinstance(each, Contender) else each for each in DEFAULTS[name])
    return AXES[name].default or ", ".join(f"`{value}`" for value in values)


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
