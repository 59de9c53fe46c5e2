"""The mathematics, one file a layer. A file is found by its name: there is no list to extend."""

import pkgutil
import re
from collections.abc import Sequence
from functools import cache
from importlib import import_module

from layermark.core.axes import Mode
from layermark.core.errors import BadInput
from layermark.core.layer import Layer
from layermark.core.tensors import Role
from layermark.core.values import parse_key, shorten, suggestion, switch, whole
from layermark.layers._model import WholeModel
from layermark.layers._network import Link, Network, can_hand_on

KINDS = tuple(
    module.name for module in pkgutil.iter_modules(__path__) if not module.name.startswith("_")
)


@cache
def layer_type(word: str) -> type[Layer]:
    """The class that `word` names, in any case: `fully_connected` or `FullyConnected`."""
    for kind in KINDS:
        if re.sub(r"[-_ ]", "", word.lower()) == kind.replace("_", ""):
            members = vars(import_module(f"{__name__}.{kind}")).values()
            return next(
                member
                for member in members
                if isinstance(member, type) and getattr(member, "kind", None) == kind
            )
    raise BadInput(f"unknown layer type {shorten(word)}; {suggestion(word, KINDS)}")


def split_layer(text: str) -> tuple[type[Layer], dict[str, str]]:
    """The type and the keys of a quoted layer, such as `softmax n=8 c=1000`."""
    word, *pairs = "=".join(part.strip() for part in text.split("=")).split() or [""]
    kind = layer_type(word)
    keys: dict[str, str] = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not equals:
            raise BadInput(f"expected key=value, not {shorten(pair)}")
        if key.lower() in keys:
            raise BadInput(f"{shorten(key)} is given twice")
        keys[key.lower()] = value
    return kind, keys


def parse_layer(text: str) -> Layer:
    """The inverse of `str(layer)`."""
    if is_network(text):
        return parse_network(text)
    if text.startswith(f"{WholeModel.kind} {{"):
        return WholeModel.parse(text)
    kind, keys = split_layer(text)
    return kind.from_keys(keys)


def is_network(text: str) -> bool:
    return text.lower().split()[:1] == [Network.kind]


def parse_network(text: str) -> Network:
    """As in `network convolution c=3 h=8 ... | activation | pooling kernel_size=2`."""
    links: list[Link] = []
    for number, part in enumerate(text.strip()[len(Network.kind) :].split("|"), 1):
        try:
            links.append(_link(part, links))
        except BadInput as error:
            raise BadInput(f"layer {number}: {error.problem}") from None
    return Network.of(*links)


def _link(text: str, earlier: Sequence[Link]) -> Link:
    kind, keys = split_layer(text)
    previous = parse_key(
        "previous", keys.pop("previous", str(len(earlier))), whole(0, len(earlier))
    )
    propagation = parse_key("propagation", keys.pop("propagation", "true"), switch)
    if not previous:
        return Link(kind.from_keys(keys, n=1), None, propagation)
    source = earlier[previous - 1].layer
    shape = source.output_shape
    layer = kind.from_keys(keys, **dict(zip(source.shape_keys, shape, strict=True)))
    if layer.inputs(Mode.INFERENCE)["x"].role is Role.INDEX:
        raise BadInput(f"{layer.kind} reads indices, which no layer gives; it takes previous=0")
    if layer.input_shape != shape:
        raise BadInput(f"layer {previous} gives it {shape}; one that reads none takes previous=0")
    if not can_hand_on(source, layer):
        raise BadInput(f"layer {previous} must give it floating-point data of the type it takes")
    return Link(layer, previous - 1, propagation)


def network_examples() -> list[Network]:
    return [parse_network(f"{Network.kind} {links}") for links in Network.examples]


def examples() -> list[Layer]:
    """Every layer's examples."""
    return [parse_layer(f"{kind} {keys}") for kind in KINDS for keys in layer_type(kind).examples]
