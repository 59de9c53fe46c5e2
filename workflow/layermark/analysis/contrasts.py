"""Speed-ups along one axis of a result set, with all else equal."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from layermark.analysis.duels import contenders_of
from layermark.analysis.labels import SETUP, Setups, setup_word
from layermark.analysis.matching import Pair, matched, matched_contenders
from layermark.analysis.result_set import RUN, ResultSet
from layermark.analysis.rows import Key, distinct, grouped, key_of, timed
from layermark.analysis.speedup import Speedup
from layermark.analysis.table import Row

AXES = ("results", "contender", "precision", "layout", "cache", "algorithm", "threads")
_USUAL_REFERENCE = {"precision": "f32", "layout": "nchw", "cache": "cold", "algorithm": "fastest"}


@dataclass(frozen=True)
class Contrast:
    axis: str
    reference: Any  # the value whose time is the numerator
    value: Any
    base: str  # the reference in words, with whatever else its side does not share
    subject: str
    context: str  # what both sides have in common, and other contrasts need not
    pairs: Sequence[Pair]

    @cached_property
    def shared(self) -> list[tuple[Row, Row]]:
        return [both for pair in self.pairs if (both := pair.times)]

    @cached_property
    def mean(self) -> Speedup:
        return Speedup.mean_of(self.shared)


@lru_cache(len(AXES))
def contrasts(result_set: ResultSet, axis: str, reference: Hashable) -> list[Contrast]:
    """Each value against the reference, wherever the two share a case with a time."""
    rows = _with_the_best_of_all(result_set)
    values = [value for value in distinct(timed(rows), axis) if value is not None]
    if axis == "contender":  # a race's baseline comes first, even if it lacks the first case
        order = [name for each in result_set.folders.values() for name in contenders_of(each)]
        values.sort(key=order.index)
    if len(values) < 2:
        return []
    if reference not in values:
        usual = min(values) if axis == "threads" else _USUAL_REFERENCE.get(axis)
        reference = usual if usual in values else values[0]
    sides = grouped(rows, axis)
    return [
        contrast
        for value in values
        if value != reference
        for pairs in [list(_pairs(sides.get((reference,), []), sides.get((value,), []), axis))]
        for contrast in _by_setup(pairs, axis, result_set.setups)
        if contrast.shared
    ]


@lru_cache(1)
def _with_the_best_of_all(result_set: ResultSet) -> list[Row]:
    """The best of `algorithm: all` stands in for `fastest`, unless that was run too."""
    rows: dict[Key, Row] = {}
    for key, row in result_set.runs.items():
        if row["algorithm"] == "all":
            stand_in = row | {"algorithm": "fastest"}
            rows.setdefault(key_of(stand_in, *RUN), stand_in)
        else:
            rows[key] = row
    return list(rows.values())


def _by_setup(pairs: Sequence[Pair], axis: str, setups: Setups) -> Iterator[Contrast]:
    """A row without a partner is in each contrast that has its setup on its side."""
    groups: dict[tuple[str, ...], list[Pair]] = {}
    for pair in pairs:
        groups.setdefault(tuple(setups.of(row) if row else "" for row in pair), []).append(pair)
    for (before, after), own in groups.items():
        old, new = own[0]
        if not (old and new):
            continue
        unlike = [axis, *(c for c in SETUP if old[c] != new[c] and c not in (axis, "device"))]
        base, subject = (
            " ".join(setup_word(column, row[column]) for column in unlike if row[column])
            for row in (old, new)
        )
        alone = [*groups.get((before, ""), ()), *groups.get(("", after), ())]
        context = setups.of(new, without=unlike)
        yield Contrast(axis, old[axis], new[axis], base, subject, context, own + alone)


def _pairs(old: Sequence[Row], new: Sequence[Row], axis: str) -> Iterator[Pair]:
    if axis == "results":
        yield from matched(old, new)
    elif axis == "contender":  # two devices have no threads or cache in common
        before = grouped(old, "results")
        for folder, rows in grouped(new, "results").items():
            yield from matched_contenders(before.get(folder, []), rows)
    else:
        columns = ["params", "mode", *(column for column in SETUP if column != axis)]
        references = {key_of(row, *columns): row for row in old}
        pairs = (Pair(references.get(key_of(row, *columns)), row) for row in new)
        yield from (pair for pair in pairs if pair.old)  # the others were not asked for twice
