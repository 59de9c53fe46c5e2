"""A change's speed-up of a whole model, from the layers that take most of its time."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from layermark.core.case import Case, Options, Run
from layermark.core.contender import Contender
from layermark.pipeline.advise.effects import Effect, Rewritten, Step, rewritten

_COVERED = 0.9  # of the layers' time
_MOST_LAYERS = 20
_DRIFT = 2  # the machine alone can make a layer's time in the profile this many times its own
_MOST_CAST = 1 << 23  # elements

Cases = tuple[Case, ...]
Times = Mapping[Run, float]


@dataclass(frozen=True)
class Predictor:
    """Each layer's time in the model is scaled by the ratio of its times alone."""

    steps: Sequence[Step]
    steps_us: Sequence[float]  # each one's time in the model
    other_us: float  # for operators that are no layer
    overhead_us: float  # between operators, which a larger batch does not lengthen
    batch: int
    contender: Contender
    options: Options

    @cached_property
    def _chosen(self) -> list[int]:
        """A step of each distinct layer that matters."""
        times, first = Counter[Cases](), dict[Cases, int]()
        for at, step in enumerate(self.steps):
            times[step.cases] += round(1000 * self.steps_us[at])
            first.setdefault(step.cases, at)
        chosen, covered = [], 0
        for cases, time in times.most_common(_MOST_LAYERS):
            if covered < _COVERED * times.total():
                chosen.append(first[cases])
                covered += time
        return chosen

    def runs_of(self, cases: Iterable[Case]) -> list[Run]:
        return [Run(case, self.contender, self.options.for_part(case.layer)) for case in cases]

    def _rival(self, case: Case, before: Run, effect: Effect) -> Run:
        """The same layer in another form has a contender of its own, so that the two take turns."""
        options = replace(before.options, threads=effect.threads or before.options.threads)
        form = effect.precision, effect.layout, effect.threads, effect.examples, effect.tile
        return Run(case, replace(self.contender, label=" ".join(map(str, form))), options)

    def _pairs(self, effect: Effect, new: Rewritten) -> dict[int, tuple[list[Run], list[Run]]]:
        """The runs before and after, of each chosen step that the change keeps and alters."""
        pairs = {}
        for at in self._chosen:
            if new.cases[at] and (effect.threads or new.cases[at] != self.steps[at].cases):
                before = self.runs_of(self.steps[at].cases)
                both = zip(new.cases[at], before, strict=True)
                pairs[at] = before, [self._rival(*each, effect) for each in both]
        return pairs

    def _samples(self, new: Rewritten) -> dict[str, Run]:
        """The largest conversion of each type. The others cost the same for each element."""
        largest = {case.layer.kind: case for case in sorted(new.conversions, key=_elements)}
        if cast := largest.get("cast"):  # weights come from memory, so it must not fit the cache
            total = sum(_elements(case) for case in new.conversions if case.layer.kind == "cast")
            largest["cast"] = replace(cast, layer=replace(cast.layer, c=min(total, _MOST_CAST)))
        own = replace(self.contender, label="conversions")
        return {kind: Run(case, own, self.options) for kind, case in largest.items()}

    def runs(self, effect: Effect) -> dict[Run, Run]:
        """Those that `speedup` needs, each with the unchanged run that it must take turns with."""
        new = rewritten(self.steps, effect, self.batch)
        runs: dict[Run, Run] = {}
        for before, after in self._pairs(effect, new).values():
            runs |= zip([*before, *after], before * 2, strict=True)
        # A conversion has no unchanged form, so it meets the machine that the largest layer does.
        return runs | {run: next(iter(runs), run) for run in self._samples(new).values()}

    def speedup(self, effect: Effect, times: Times) -> float | None:
        """For each example. None if half of the time of the layers that it alters has no ratio."""
        new = rewritten(self.steps, effect, self.batch)
        pairs = self._pairs(effect, new)
        ratios = {
            self.steps[at].cases: self._ratio(at, before, after, times)
            for at, (before, after) in pairs.items()
            if all(run in times for run in (*before, *after))
        }
        asked = {self.steps[at].cases for at in pairs}
        timed = list(zip(self.steps, self.steps_us, strict=True))
        known = [(step, time) for step, time in timed if step.cases in ratios]
        if 2 * sum(t for _, t in known) < sum(t for step, t in timed if step.cases in asked):
            return None
        # A small layer is taken to change as the measured ones of its type do.
        before, after = defaultdict[str, float](float), defaultdict[str, float](float)
        for step, time in known:
            before[step.item.layer.kind] += time
            after[step.item.layer.kind] += time * ratios[step.cases]
        total = self.overhead_us + self.other_us * effect.examples
        for (step, time), cases in zip(timed, new.cases, strict=True):
            kind = step.item.layer.kind
            if cases == step.cases and not effect.threads:
                total += time
            elif cases:
                typical = after[kind] / before[kind] if before[kind] else effect.examples
                total += time * ratios.get(step.cases, typical)
        for kind, run in self._samples(new).items():
            elements = sum(_elements(case) for case in new.conversions if case.layer.kind == kind)
            if run not in times:
                return None
            total += times[run] * elements / _elements(run.case)
        return effect.examples * (sum(self.steps_us) + self.other_us + self.overhead_us) / total

    def _ratio(self, at: int, before: Sequence[Run], after: Sequence[Run], times: Times) -> float:
        """A step's time in the changed model, over its time in the model as it is.

        What a step takes far beyond its time alone goes to fresh pages and cache misses, so that
        part follows its bytes and not its kernel.
        """
        old_us, new_us = (sum(times[run] for run in side) for side in (before, after))
        old_bytes, new_bytes = (sum(r.case.least_bytes for r in side) for side in (before, after))
        alone_us = self.steps[at].item.count * old_us
        kernel_share = min(1, _DRIFT * alone_us / (self.steps_us[at] or alone_us))
        return kernel_share * new_us / old_us + (1 - kernel_share) * new_bytes / (old_bytes or 1)


def _elements(case: Case) -> int:
    return math.prod(case.layer.input_shape)
