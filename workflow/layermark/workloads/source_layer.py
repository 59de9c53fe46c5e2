"""A layer as a source states it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from layermark.core.axes import Layout, Mode, Precision
from layermark.core.errors import BadInput, BadKey, Place, warn
from layermark.core.layer import Layer, shorthand
from layermark.core.values import parse_key, switch


class Tuning(NamedTuple):
    """What is empty or None is left to the matrix."""

    algorithm: str = ""
    workspace_limit: int | None = None


class Stated(NamedTuple):
    """What a file says of one pass."""

    mode: Mode
    asked: Tuning
    in_dnnmark: Tuning  # what `algorithm: dnnmark` makes of it


class Node(NamedTuple):
    """A part of a model, named as its runtime's profile names it."""

    name: str  # of an ONNX node, or the path of a PyTorch module
    operator: str  # such as Conv, or aten::conv2d


@dataclass(frozen=True)
class SourceLayer:
    name: str
    layer: Layer
    source: str = ""  # the network that it is a part of, if any
    count: int = 1
    states_batch: bool = True  # if not, `layer.n` only holds the place of the batch sizes
    propagation: bool = True  # if not, it is a first layer, which needs no data gradient
    composed: bool = False  # its source asks to be timed as one network too
    is_linked: bool = False  # its source says which layer it reads
    previous: int | None = None  # the position of that layer
    tunings: tuple[Stated, ...] = ()
    scaling: Callable[[int], Layer] | None = field(default=None, compare=False)
    modes: tuple[Mode, ...] = ()  # these three are what the source states, if anything
    precision: Precision | None = None
    layout: Layout | None = None
    line: int | None = field(default=None, compare=False)  # in a file with a layer on each
    is_tied: bool = False  # its weights are those of another layer of its model
    is_frozen: bool = False  # its weights do not learn, so it needs no weight gradient
    # Of a model's layer: what it stands for, and the positions of all the layers that it reads.
    nodes: tuple[Node, ...] = field(default=(), compare=False)
    feeders: tuple[int, ...] = field(default=(), compare=False)

    def passes(self, modes: Sequence[str]) -> list[Mode]:
        """Those of `modes` that the layer has, and that its model needs."""
        needs = {Mode.BACKWARD_DATA: self.propagation, Mode.BACKWARD_WEIGHTS: not self.is_frozen}
        return [mode for mode in passes_of(self.layer, modes) if needs.get(mode, True)]

    def at_batch(self, batch: int) -> Layer:
        """Its `n` is the batch, unless `scaling` knows better."""
        return (self.scaling or self.layer.with_batch)(batch)


def make_source_layer(
    kind: type[Layer],
    keys: Mapping[str, str],
    place: Place,
    places: Mapping[str, Place] | None = None,
    source: str = "",
) -> SourceLayer:
    """A fault is reported at its key's place, if `places` has one, and else at `place`."""
    own = {key: text for key, text in keys.items() if key not in ("name", "propagation")}
    try:
        layer = kind.from_keys(own, n=1)
        propagation = parse_key("propagation", keys.get("propagation", "true"), switch)
    except BadKey as error:
        known = places or {}
        at_key = known.get(error.key) or known.get(shorthand(error.key))
        raise BadInput(error.problem, at_key or place) from None
    except BadInput as error:
        raise BadInput(error.problem, place) from None
    for message in layer.warnings():
        warn(message, place)
    name = keys.get("name") or kind.kind
    states_batch = "n" in keys or kind.dimensions().get("n") in keys
    return SourceLayer(name, layer, source, states_batch=states_batch, propagation=propagation)


def passes_of(layer: Layer, modes: Sequence[str]) -> list[Mode]:
    """Those of `modes` that the layer has. `backward` stands for all its backward passes."""
    asked, passes = set(modes), {Mode.BACKWARD_DATA, Mode.BACKWARD_WEIGHTS}
    if Mode.BACKWARD in asked or passes <= asked:
        asked |= {Mode.BACKWARD, *passes}
    return [mode for mode in layer.modes if mode in asked]


def stating(
    item: SourceLayer, modes: Sequence[Mode], precision: Precision | None, layout: Layout | None
) -> SourceLayer:
    for mode in modes:
        if not passes_of(item.layer, [mode]):
            raise BadInput(f"this {item.layer.kind} has no {mode} pass")
    passes = tuple(passes_of(item.layer, modes))
    return replace(item, modes=passes, precision=precision, layout=layout)
