"""Our layers beside a runtime's own profile of the whole model."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from layermark.analysis.paired import ONE_LOOK, ratio_interval
from layermark.runtimes.recipe import Profile
from layermark.workloads.source_layer import SourceLayer

_CLEARLY_SLOWER = 1.2  # in a model, a kernel finds less in the cache than it does alone
_LEAST_SHARE = 0.005  # of the profile, for a loss to be worth a line

Rounds = Sequence[float]  # microseconds in each round


class Attribution(NamedTuple):
    layers_us: list[float]  # the runtime's time for each layer
    missing_us: dict[str, float]  # for what is no layer, by operator, largest first


def attributed(
    profile: Profile, items: Sequence[SourceLayer], weight: Callable[[int], float]
) -> Attribution:
    """Layers that the runtime fuses share its time by their `weight`.

    An operator is missing unless it stands for layers, and every one of them has a weight.
    """
    positions: dict[tuple[str, str], list[int]] = defaultdict(list)
    for position, item in enumerate(items):
        for node in item.nodes:
            positions[node].append(position)
    times, missing = [0.0] * len(items), defaultdict[str, float](float)
    for entry, time in profile.items():
        weights = {at: weight(at) for node in entry.nodes for at in positions.get(node, ())}
        if weights and all(weights.values()):
            total = sum(weights.values())
            for at, own in weights.items():
                times[at] += time * own / total
        else:
            missing[entry.operator] += time
    return Attribution(times, dict(sorted(missing.items(), key=lambda item: -item[1])))


class Shortfall(NamedTuple):
    """Equal layers that take the runtime longer than our best kernel, with times for them all."""

    names: list[str]
    layer: str
    runtime_us: float
    best_us: float
    contender: str


@dataclass(frozen=True)
class Account:
    title: str  # the model, its runtime and its device
    whole_rounds: Rounds
    profile: Profile
    items: Sequence[SourceLayer]
    # For each contender, each layer's times in all the passes that the model makes, if it has any.
    layer_rounds: Mapping[str, Sequence[Rounds]]
    is_busy: bool = False
    has_tf32: bool = False
    page_faults: float = 0  # in each call, if they are enough to matter
    workless: Set[tuple[str, str]] = frozenset()  # nodes for shapes and constants

    @property
    def whole_us(self) -> float:
        return statistics.median(self.whole_rounds)

    def _best(self, position: int) -> tuple[float, str]:
        rounds = {name: own[position] for name, own in self.layer_rounds.items()}
        timed = [(statistics.median(own), name) for name, own in rounds.items() if own]
        return min(timed, default=(0.0, ""))

    @cached_property
    def _attribution(self) -> Attribution:
        return attributed(self._working, self.items, lambda position: self._best(position)[0])

    @cached_property
    def _working(self) -> Profile:
        return {
            entry: time
            for entry, time in self.profile.items()
            if not (entry.nodes and self.workless >= set(entry.nodes))
        }

    @property
    def workless_share(self) -> float:
        return 1 - sum(self._working.values()) / self.profile_us if self.profile_us else 0

    @property
    def profile_us(self) -> float:
        return sum(self.profile.values())

    @property
    def coverage(self) -> float:
        """The share of the profile that layers with a time stand for."""
        return sum(self._attribution.layers_us) / (self.profile_us or 1)

    @property
    def missing_us(self) -> dict[str, float]:
        return self._attribution.missing_us

    def share_of_whole(self, contender: str) -> tuple[float, ...]:
        """The sum of its layers over the model's time, and the ends of its 95% interval if any.

        Each round gives a ratio. A sum of medians would leave out the machine's slow spells, which
        a long call of the model cannot escape.
        """
        sums = map(sum, zip(*filter(None, self.layer_rounds[contender]), strict=False))
        ratios = [own / whole for own, whole in zip(sums, self.whole_rounds, strict=False)]
        return ratio_interval(ratios, ONE_LOOK) if ratios else (0,)

    @property
    def shortfalls(self) -> list[Shortfall]:
        """The largest loss first."""
        equal: dict[str, list[int]] = defaultdict(list)
        for position, time in enumerate(self._attribution.layers_us):
            if time:
                equal[str(self.items[position].layer)].append(position)
        found = [
            Shortfall(
                [self.items[at].name for at in own],
                layer,
                sum(self._attribution.layers_us[at] for at in own),
                sum(self._best(at)[0] for at in own),
                self._best(own[0])[1],
            )
            for layer, own in equal.items()
        ]
        clear = (
            each
            for each in found
            if each.runtime_us > _CLEARLY_SLOWER * each.best_us
            and each.runtime_us - each.best_us > _LEAST_SHARE * self.profile_us
        )
        return sorted(clear, key=lambda each: each.best_us - each.runtime_us)
