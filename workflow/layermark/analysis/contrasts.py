"""Speed-ups along one axis of a survey, with all else equal."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from layermark.analysis.comparison import Pair, matched
from layermark.analysis.labels import SETUP, setup_word
from layermark.analysis.rows import distinct, grouped, key_of, timed
from layermark.analysis.speedup import Speedup
from layermark.analysis.survey import Survey
from layermark.analysis.table import Row

AXES = ("results", "backend", "precision", "layout", "cache", "algorithm", "threads")
_USUAL_REFERENCE = {"precision": "f32", "layout": "nchw", "cache": "cold", "algorithm": "fastest"}


@dataclass(frozen=True)
class Contrast:
    axis: str
    reference: Any  # the value whose time is the numerator
    value: Any
    context: str  # what both sides have in common, and other contrasts need not
    pairs: Sequence[Pair]

    @cached_property
    def shared(self) -> list[tuple[Row, Row]]:
        return [both for pair in self.pairs if (both := pair.times)]

    @cached_property
    def mean(self) -> Speedup:
        return Speedup.mean_of(self.shared)

    @property
    def subject(self) -> str:
        return setup_word(self.axis, self.value)

    @property
    def base(self) -> str:
        return setup_word(self.axis, self.reference)


def contrasts(survey: Survey, axis: str, reference: object = None) -> list[Contrast]:
    """Each value against the reference, wherever the two share a case with a time."""
    rows = [row for row in survey.runs.values() if axis != "algorithm" or row[axis] != "all"]
    rows = [
        row | {"algorithm": "best of all"} if row["algorithm"] == "all" else row for row in rows
    ]
    values = [value for value in distinct(timed(rows), axis) if value is not None]
    if len(values) < 2:
        return []
    if reference not in values:
        usual = min(values) if axis == "threads" else _USUAL_REFERENCE.get(axis)
        reference = usual if usual in values else values[0]
    sides = grouped(rows, axis)
    found = []
    for value in (value for value in values if value != reference):
        contexts: dict[str, list[Pair]] = {}
        for pair in _pairs(sides.get((reference,), []), sides[value,], axis):
            contexts.setdefault(survey.setups.of(pair.row, without=[axis]), []).append(pair)
        found += [Contrast(axis, reference, value, *each) for each in contexts.items()]
    return [contrast for contrast in found if contrast.shared]


def _pairs(old: Sequence[Row], new: Sequence[Row], axis: str) -> Iterator[Pair]:
    if axis == "results":
        yield from matched(old, new)
    elif axis == "backend":  # two devices have no threads or cache in common
        before = grouped(old, "results")
        for folder, rows in grouped(new, "results").items():
            yield from matched(before.get(folder, []), rows)
    else:
        columns = ["params", "mode", *(column for column in SETUP if column != axis)]
        references = {key_of(row, *columns): row for row in old}
        pairs = (Pair(references.get(key_of(row, *columns)), row) for row in new)
        yield from (pair for pair in pairs if pair.old)  # the others were not asked for twice
