"""Which row of one side stands against which of another."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from layermark.analysis.rows import Key, distinct, grouped, key_of
from layermark.analysis.speedup import TOLERANCE, Speedup, Verdict
from layermark.analysis.table import OPTIONS, Row, round_medians, round_minima


@dataclass(frozen=True)
class Pair:
    old: Row | None
    new: Row | None

    def __iter__(self) -> Iterator[Row | None]:
        return iter((self.old, self.new))

    @property
    def row(self) -> Row:
        """The one that describes the pair."""
        return self.new or self.old or {}

    @property
    def times(self) -> tuple[Row, Row] | None:
        """Both rows, if both have a time."""
        old, new = self
        return (old, new) if old and new and old["median_us"] and new["median_us"] else None

    @cached_property
    def speedup(self) -> Speedup | None:
        if not (both := self.times):
            return None
        old, new = map(round_medians, both)
        if old == new and both[0]["measured_at"] == both[1]["measured_at"]:
            return Speedup(1, 1, 1)  # one measurement, on both sides
        return Speedup.between(old, new)

    def verdict(self, tolerance: float = TOLERANCE) -> Verdict:
        """A change must show in the rounds' minima too: a busy neighbour moves the medians more."""
        if not (self.speedup and self.times):
            return Verdict.MISSING
        verdict = self.speedup.verdict(tolerance)
        if verdict in (Verdict.FASTER, Verdict.SLOWER):
            old, new = map(round_minima, self.times)
            if old and new and Speedup.between(old, new).verdict(tolerance) is not verdict:
                return Verdict.INCONCLUSIVE
        return verdict

    @property
    def gap(self) -> str:
        """Why it has no speed-up."""
        return next(
            (s for s in (row["status"] if row else "absent" for row in self) if s != "ok"), ""
        )


def matched(old: Iterable[Row], new: Iterable[Row]) -> list[Pair]:
    """On the case; and on the backend or an option only where that tells a side's rows apart."""
    sides = [grouped(rows, "case") for rows in (old, new)]
    pairs = []
    for case in sides[1] | sides[0]:
        groups = [side.get(case, []) for side in sides]
        columns = _telling_apart(groups)
        counts = distinct((row for rows in groups for row in rows if row["threads"]), "threads")
        before, after = (_keyed(rows, columns, counts) for rows in groups)
        pairs += [Pair(before.get(key), after.get(key)) for key in after | before]
    return pairs


def _keyed(rows: Sequence[Row], columns: Sequence[str], counts: Sequence[int]) -> dict[Key, Row]:
    """A GPU's row has no threads, and meets a CPU's at each of their counts."""
    if counts and "backend" not in columns and distinct(rows, "threads") == [None]:
        return {key_of(row | {"threads": n}, *columns): row for row in rows for n in counts}
    return {key_of(row, *columns): row for row in rows}


def _telling_apart(sides: Sequence[Sequence[Row]]) -> list[str]:
    """Threads and the device differ between a CPU's backend and a GPU's, and tell nothing more."""
    by_backend = [grouped(rows, "backend") for rows in sides]
    groups = [rows for side in by_backend for rows in side.values()]
    options = [name for name in OPTIONS if any(len(distinct(rows, name)) > 1 for rows in groups)]
    return ["backend", *options] if any(len(side) > 1 for side in by_backend) else options
