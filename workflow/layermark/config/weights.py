"""The axes `weights` and `group_size`, which set those keys on the layers that have weights."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

from layermark.core.layer import Layer
from layermark.layers._network import Network
from layermark.layers._stored_weights import StoredWeights

WEIGHT_AXES = ("weights", "group_size")


class WeightsChoice(NamedTuple):
    """One point of the two axes. None leaves a key as the layer has it."""

    weights: str | None = None
    group_size: int | None = None

    def __str__(self) -> str:
        """As workloads.csv has it: `int4`, `int4 group_size=32`, or nothing."""
        has_groups = self.group_size and self.weights != "same"
        group = f" group_size={self.group_size}" if has_groups else ""
        return (self.weights or ("stated" if group else "")) + group

    def applied_to(self, layer: Layer, *, is_alone: bool = False) -> Layer | None:
        """None if it has no weights to set. Only a matmul that is asked for alone counts as one."""
        if isinstance(layer, Network):
            each = [self.applied_to(link.layer) for link in layer.links]
            pairs = zip(layer.links, each, strict=True)
            links = tuple(link._replace(layer=new or link.layer) for link, new in pairs)
            return replace(layer, links=links) if any(each) else None
        if not (any(self) and isinstance(layer, StoredWeights) and (layer.has_weights or is_alone)):
            return None
        own_group = layer.group_size if self.weights in (None, layer.weights) else None
        return layer.with_weights(self.weights or layer.weights, self.group_size or own_group)


def in_each_format(
    layer: Layer, weights: Sequence[str | None], groups: Sequence[int | None], *, is_alone: bool
) -> dict[Layer, list[str]]:
    """The distinct layers that the axes make of this one, each with the choices that lead to it."""
    layers: dict[Layer, dict[str, None]] = {}
    for choice in map(WeightsChoice._make, product(weights, groups)):
        if (chosen := choice.applied_to(layer, is_alone=is_alone)) is None:
            return {layer: []}
        layers.setdefault(chosen, {})[str(choice)] = None
    return {chosen: list(names) for chosen, names in layers.items()}
