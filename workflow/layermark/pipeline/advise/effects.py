"""What a change does to each layer of a model, and the conversions that it adds between them."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from typing import NamedTuple

from layermark.core.axes import Layout, Mode, Precision
from layermark.core.case import Case
from layermark.core.errors import BadInput
from layermark.core.layer import Layer
from layermark.core.tensors import Shape
from layermark.layers.bypass import Bypass
from layermark.layers.cast import Cast
from layermark.layers.convolution import Convolution
from layermark.layers.fully_connected import FullyConnected
from layermark.workloads.source_layer import SourceLayer

PRODUCTS = ("convolution", "fully_connected", "matmul", "attention", "moe")
_KEEP_LAYOUT = (
    *("activation", "batchnorm", "cast", "concat", "dropout"),
    *("eltwise", "pad", "pooling", "resize", "split"),
)
_MOST_COLOURS = 4  # so few channels are an image's own
_LEAST_SHARE = 0.05


@dataclass(frozen=True)
class Effect:
    precision: Precision | None = None
    is_mixed: bool = False  # only products take the precision, and what follows only from them
    layout: Layout | None = None
    threads: int | None = None
    examples: int = 1  # the batch grows this many times
    folds_batchnorm: bool = False
    tile: int = 1  # channel counts are rounded up to a multiple of this

    def __add__(self, other: "Effect") -> "Effect":
        stated = {f.name: v for f in fields(other) if (v := getattr(other, f.name)) != f.default}
        return replace(self, **stated)


class Step(NamedTuple):
    """A layer of a model, with a case for each pass that the model makes."""

    item: SourceLayer
    cases: tuple[Case, ...]


class Rewritten(NamedTuple):
    cases: list[tuple[Case, ...]]  # for each step; none if the change removes it
    conversions: list[Case]


def rewritten(steps: Sequence[Step], effect: Effect, batch: int) -> Rewritten:
    """`batch` is the model's batch size before the change."""
    feeders = [
        step.item.feeders if step.item.nodes else (at - 1,) * bool(at)
        for at, step in enumerate(steps)
    ]
    layers = [_resized(step, effect, batch) for step in steps]
    is_f32 = [step.cases[0].precision in (Precision.F32, Precision.TF32) for step in steps]
    narrow = {at for at, holds in enumerate(is_f32) if holds and effect.precision}
    if effect.precision is Precision.TF32:
        narrow = {at for at in narrow if layers[at].kind in PRODUCTS}
    elif effect.is_mixed:
        narrow &= _spread(layers, feeders, lambda layer: layer.kind in PRODUCTS, all)
    relaid = _spread(layers, feeders, _is_image_convolution, any, _KEEP_LAYOUT)
    relaid = relaid if effect.layout else set()

    def changed(at: int, case: Case) -> Case:
        precision = (at in narrow and effect.precision) or case.precision
        return Case(
            layers[at], case.mode, precision, (at in relaid and effect.layout) or case.layout
        )

    folded = {at for at in range(len(steps)) if effect.folds_batchnorm and can_fold(steps, at)}
    cases = [
        () if at in folded else tuple(changed(at, case) for case in step.cases)
        for at, step in enumerate(steps)
    ]
    conversions: list[Case] = []
    for at, own in enumerate(cases):
        if own:
            added = [*_reorders(own[0], at, feeders[at], relaid, effect.layout)]
            if effect.is_mixed and at in narrow:
                added += _casts(own[0], feeders[at], narrow)
            # A backward pass converts each gradient the other way.
            conversions += added * (2 if any(case.mode.is_backward for case in own) else 1)
    return Rewritten(cases, conversions)


def can_fold(steps: Sequence[Step], position: int) -> bool:
    """Whether it is a batch norm in inference that reads a convolution."""
    item, cases = steps[position]
    reads = [steps[at].item.layer.kind for at in item.feeders]
    is_inference = [case.mode for case in cases] == [Mode.INFERENCE]
    return item.layer.kind == "batchnorm" and is_inference and reads == ["convolution"]


def _is_image_convolution(layer: Layer) -> bool:
    return layer.kind == "convolution" and not layer.d and min(layer.h, layer.w) > 1


def has_images(steps: Sequence[Step]) -> bool:
    """Whether convolutions in nchw do enough of the work for their layout to matter."""
    flops = Counter[bool]()
    for item, (case, *_) in steps:
        is_image = _is_image_convolution(case.layer) and case.layout is Layout.NCHW
        flops[is_image] += item.count * case.flops
    return flops[True] > _LEAST_SHARE * flops.total()


def _spread(
    layers: Sequence[Layer],
    feeders: Sequence[Sequence[int]],
    starts: Callable[[Layer], bool],
    of_feeders: Callable[[Iterable[bool]], bool],
    followers: Sequence[str] = (),
) -> set[int]:
    """The layers that take up a format, and those (of these kinds) that inherit it."""
    reached: set[int] = set()
    for at, (layer, own) in enumerate(zip(layers, feeders, strict=True)):
        can_inherit = own and (not followers or layer.kind in followers)
        if starts(layer) or (can_inherit and of_feeders(each in reached for each in own)):
            reached.add(at)
    return reached


def _reorders(
    case: Case, at: int, feeders: Sequence[int], relaid: set[int], layout: Layout | None
) -> Iterator[Case]:
    """At the edges of the part of the model that has the new layout."""
    layer = case.layer
    is_edge = (at in relaid) != any(feeder in relaid for feeder in feeders)
    if layout and is_edge and layer.c > 1 and layer.h * layer.w > 1:
        copy = Bypass(n=layer.n, c=layer.c, h=layer.h, w=layer.w, from_layout=Layout.NCHW.value)
        yield Case(copy, Mode.INFERENCE, case.precision, layout)


def _casts(case: Case, feeders: Sequence[int], narrow: set[int]) -> Iterator[Case]:
    """Autocast converts a product's weights in every call, and its data unless that is narrow."""
    layer = case.layer
    shapes: list[Shape] = [] if feeders and set(feeders) <= narrow else [layer.input_shape]
    if isinstance(layer, Convolution | FullyConnected):
        shapes.append(layer.weights_shape)
    for shape in shapes:
        cast = Cast(n=1, c=math.prod(shape), h=1, w=1, from_type="f32")
        yield Case(cast, Mode.INFERENCE, case.precision)


def _resized(step: Step, effect: Effect, batch: int) -> Layer:
    layer = step.cases[0].layer
    if effect.examples > 1:
        with suppress(BadInput):
            layer = step.item.at_batch(batch * effect.examples)
    return rounded_up(layer, effect.tile)


def rounded_up(layer: Layer, tile: int) -> Layer:
    """A convolution or a fully connected layer with whole tiles of channels."""
    if not isinstance(layer, Convolution | FullyConnected) or getattr(layer, "groups", 1) > 1:
        return layer
    c, num_output = (
        size if size <= _MOST_COLOURS else math.ceil(size / tile) * tile
        for size in (layer.c, layer.num_output)
    )
    return replace(layer, c=c, num_output=num_output)
