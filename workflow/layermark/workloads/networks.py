"""`run_mode: composed`: a source's layers as one network, beside each of them alone."""

import re
from collections.abc import Sequence
from dataclasses import replace

from layermark.core.errors import BadInput
from layermark.core.values import choice
from layermark.layers._network import Link, Network, can_hand_on
from layermark.workloads.source_layer import SourceLayer

RUN_MODE = choice("standalone", "composed")


def with_network(items: Sequence[SourceLayer], run_mode: str | None) -> list[SourceLayer]:
    """The items of one source. `run_mode` beats what the source states."""
    first = items[0]
    if len(items) < 2 or not (run_mode == "composed" if run_mode else first.composed):
        return list(items)
    if not all(map(_is_one_step, items)):
        raise BadInput(
            f"{first.source} cannot be composed: its layers must each run once, on the whole batch"
        )
    links = (
        Link(item.layer, _previous(items, at), item.propagation) for at, item in enumerate(items)
    )
    name = first.source or Network.kind
    # Its layers are counted already.
    whole = SourceLayer(name, Network.of(*links), first.source, 0, first.states_batch)
    return [*items, replace(whole, precision=first.precision, layout=first.layout)]


def _is_one_step(item: SourceLayer) -> bool:
    is_plain = not item.modes and not isinstance(item.layer, Network)
    return is_plain and item.count == 1 and item.at_batch(2) == item.layer.with_batch(2)


def _previous(items: Sequence[SourceLayer], at: int) -> int | None:
    """Where the source names no links, a layer reads the one before it if their shapes agree."""
    if items[at].is_linked:
        return items[at].previous
    return at - 1 if at and can_hand_on(items[at - 1].layer, items[at].layer) else None


def states_batch(quoted: str) -> bool:
    return re.search(r"\bn\s*=", quoted, re.IGNORECASE) is not None


def items_of(network: Network, text: str) -> list[SourceLayer]:
    """Those of a quoted network."""
    return [
        SourceLayer(layer.kind, layer, "", 1, states_batch(text), propagation, True, True, previous)
        for layer, previous, propagation in network.links
    ]
