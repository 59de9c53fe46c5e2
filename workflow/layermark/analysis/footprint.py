"""A workload's sizes without measuring it: its cases, and the bytes of its weights and cache."""

from collections.abc import Iterator
from typing import NamedTuple

from layermark.config.weights import WeightsChoice
from layermark.core.axes import Mode, Precision
from layermark.core.case import Case
from layermark.workloads.source_layer import SourceLayer
from layermark.workloads.workload import Workload


class Footprint(NamedTuple):
    weight_bytes: int  # as stored, with their scales
    cache_bytes: int  # of attention's keys and values


class Sizing(NamedTuple):
    """One point of the axes that change a workload's size."""

    precision: Precision
    batch_size: int | None  # None keeps the source's
    weights: WeightsChoice

    def cases(self, workload: Workload) -> Iterator[tuple[SourceLayer, Case]]:
        """Each layer's forward pass. One that has no int8 form is in the next wider precision."""
        for item in workload.items:
            layer = item.at_batch(self.batch_size) if self.batch_size else item.layer
            layer = self.weights.applied_to(layer, is_alone=len(workload.items) == 1) or layer
            case = Case(layer, Mode.FORWARD, self.precision)
            yield item, case if self.precision in layer.precisions else case.widened() or case

    def footprint(self, workload: Workload) -> Footprint:
        """A tied embedding takes no room of its own, unless only its twin is quantised."""
        is_quantised = self.precision.is_quantised or self.weights.weights not in (None, "same")
        weights = cache = 0
        for item, case in self.cases(workload):
            for name, spec in case.inputs.items():
                size = item.count * spec.least_bytes(case.precision)
                weights += size * (name in case.weights and (is_quantised or not item.is_tied))
                cache += size * spec.is_state
        return Footprint(weights, cache)
