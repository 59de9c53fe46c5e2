"""Adds a model's operators to a workload as layers, and keeps which of them feeds which."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from layermark.core.errors import warn
from layermark.core.layer import Layer
from layermark.core.values import shorten
from layermark.layers._network import can_hand_on
from layermark.layers.gather import Gather
from layermark.workloads.readers.draft import LayerDraft
from layermark.workloads.source_layer import Node, SourceLayer
from layermark.workloads.workload import Workload


class ModelLayers:
    def __init__(self, workload: Workload) -> None:
        self._workload = workload
        self._writers: dict[Hashable, tuple[int, ...]] = {}  # the layers behind each tensor

    @contextmanager
    def reading(
        self,
        operator: str,
        nodes: Sequence[Node],
        inputs: Sequence[Hashable],
        outputs: Sequence[Hashable],
        kind: str = "",
    ) -> Iterator[Callable[[LayerDraft, SourceLayer], None]]:
        """Gives the function that adds this operator's layer. An error records it as skipped.

        A skipped operator hands on the layers behind its first input that has any.
        """
        workload, first_skip = self._workload, len(self._workload.skipped)
        behind = [self._writers.get(tensor, ()) for tensor in inputs]
        feeders = tuple(dict.fromkeys(at for each in behind for at in each))
        writers = next(filter(None, behind), ())

        def add(draft: LayerDraft, item: SourceLayer) -> None:
            nonlocal writers
            fitting = (at for at in feeders if can_hand_on(workload.items[at].layer, item.layer))
            linked = replace(item, is_linked=True, previous=next(fitting, None), feeders=feeders)
            draft.add_to(workload, replace(linked, nodes=tuple(nodes)), workload.at())
            writers = (len(workload.items) - 1,)

        with workload.skipping(operator[:40], workload.at(), kind=kind):
            yield add
        self._writers |= dict.fromkeys(outputs, writers)
        names = tuple(dict.fromkeys(node.name for node in nodes))
        # A reader's own rewriting may add operators that do no work. The model does not have them.
        is_models = any(operator in node.operator for node in nodes)
        skips = (each for each in workload.skipped[first_skip:] if each.does_work or is_models)
        workload.skipped[first_skip:] = [each._replace(nodes=names) for each in skips]


def with_other_batch(
    item: SourceLayer, own_batch: int | None, workload: Workload, batch: int
) -> Layer:
    """Scales a layer of a model whose batch size is fixed. None is for one that has no batch."""
    layer = item.layer
    if own_batch and isinstance(layer, Gather) and layer.axis == "n":  # its n is a table's length
        count = layer.num_indices * batch // own_batch if layer.start is None else 0
        return replace(layer, num_indices=count or layer.num_indices)
    if own_batch and layer.n % own_batch == 0:
        return layer.with_batch(layer.n // own_batch * batch)
    if own_batch and batch != own_batch:
        warn(f"{shorten(item.name)} does not follow the batch size", workload.at())
    return layer
