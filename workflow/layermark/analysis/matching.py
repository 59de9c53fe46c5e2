"""Which row of one side stands against which of another."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

from layermark.analysis.rows import Key, distinct, grouped, key_of
from layermark.analysis.speedup import TOLERANCE, Speedup, Verdict, round_ratios
from layermark.analysis.table import OPTIONS, Row, round_medians, round_minima

_SLICE_US = 1500  # Linux's shortest time slice on two cores or more. A shorter median holds none
_FORMAT_KEY = re.compile(r"(\w+\.)?(weights|group_size|requantize|scale_mode|zero_points)=")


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
        return Speedup.of_rows(*both)

    @property
    def is_paired(self) -> bool:
        return bool(self.times and round_ratios(*self.times))

    @property
    def is_masked(self) -> bool:
        """On a busy machine a call on several threads takes a time slice, whatever its work."""
        return any(
            "contended" in r["flags"] and (r["threads"] or 0) > 1 and r["median_us"] >= _SLICE_US
            for r in self.times or ()
        )

    def verdict(self, tolerance: float = TOLERANCE) -> Verdict:
        """Unless the rows took turns, a change must also show in their minima."""
        if not (self.speedup and self.times):
            return Verdict.MISSING
        verdict = self.speedup.verdict(tolerance)
        if verdict is Verdict.SAME and self.is_masked and self.old != self.new:
            return Verdict.INCONCLUSIVE
        if verdict in (Verdict.FASTER, Verdict.SLOWER) and not self.is_paired:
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
    """Pairs rows by `case`. If a side has a case twice, say on 1 and 2 threads, by those too."""
    sides = [grouped(rows, "case") for rows in (old, new)]
    pairs = []
    for case in sides[1] | sides[0]:
        groups = [side.get(case, []) for side in sides]
        columns = _telling_apart(groups)
        counts = distinct((row for rows in groups for row in rows if row["threads"]), "threads")
        before, after = (_keyed(rows, columns, counts) for rows in groups)
        pairs += [Pair(before.get(key), after.get(key)) for key in after | before]
    return pairs


def matched_contenders(old: Iterable[Row], new: Iterable[Row]) -> list[Pair]:
    """Pairs two contenders' rows, whose cases differ if one is, say, "onednn layout=nhwc"."""
    sides = [grouped(map(_with_work, rows), "work", "mode") for rows in (old, new)]
    pairs = []
    for key in sides[1] | sides[0]:
        before, after = (side.get(key, []) for side in sides)
        if len(before) == len(after) == 1:
            pairs.append(Pair(before[0], after[0]))
        else:
            pairs += _by_turns(before, after) or matched(before, after)
    return pairs


def _with_work(row: Row) -> Row:
    """`work` is the layer without the keys that a precision or a contender may change."""
    words = row["params"].split()
    return row | {"work": " ".join(w for w in words if not _FORMAT_KEY.match(w))}


def _by_turns(old: Sequence[Row], new: Sequence[Row]) -> list[Pair]:
    """Those that took turns, if all did. They must agree wherever both sides have a choice."""
    choices = ("precision", "layout", "params", *OPTIONS)
    telling = [c for c in choices if min(len(distinct(rows, c)) for rows in (old, new)) > 1]
    if not all(row["pairing"] for row in (*old, *new)):
        return []
    pairs = [
        Pair(a, b)
        for a, b in product(old, new)
        if key_of(a, "pairing", *telling) == key_of(b, "pairing", *telling)
    ]
    return pairs if len(pairs) >= max(len(old), len(new)) else []


def _keyed(rows: Sequence[Row], columns: Sequence[str], counts: Sequence[int]) -> dict[Key, Row]:
    """A GPU's row has no threads, and meets a CPU's at each of their counts."""
    if counts and "contender" not in columns and distinct(rows, "threads") == [None]:
        return {key_of(row | {"threads": n}, *columns): row for row in rows for n in counts}
    return {key_of(row, *columns): row for row in rows}


def _telling_apart(sides: Sequence[Sequence[Row]]) -> list[str]:
    """Threads and the device differ between a CPU's backend and a GPU's, and tell nothing more."""
    by_contender = [grouped(rows, "contender") for rows in sides]
    groups = [rows for side in by_contender for rows in side.values()]
    options = [name for name in OPTIONS if any(len(distinct(rows, name)) > 1 for rows in groups)]
    return ["contender", *options] if any(len(side) > 1 for side in by_contender) else options
