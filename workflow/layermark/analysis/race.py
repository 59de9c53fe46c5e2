"""Contenders against a baseline: a verdict for each case, and one for their weighted sum."""

import math
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from layermark.analysis.comparison import COMPARISON_COLUMNS, Comparison, speedup_columns
from layermark.analysis.folder import Results
from layermark.analysis.matching import Pair, matched_contenders
from layermark.analysis.paired import LEAST_ROUNDS
from layermark.analysis.rows import distinct, grouped
from layermark.analysis.speedup import TOLERANCE, Speedup, Verdict
from layermark.analysis.summary import flags_of, tally
from layermark.analysis.table import Row, rounded
from layermark.analysis.trust import is_busy
from layermark.analysis.usage import skipped_in
from layermark.analysis.widening import with_stand_ins
from layermark.core.errors import BadInput

TOTAL = "total"
_UNPAIRED_ROUNDS = 10
_MOST_MASKED = 0.1  # of a sum that is called `same`, the share that a busy machine may have hidden
# An effect this many half-widths of the interval beyond the tolerance is found 9 times in 10.
_NINE_IN_TEN = 1.41


@dataclass(frozen=True)
class Duel:
    """One contender against the baseline."""

    contender: str
    baseline: str
    comparison: Comparison
    left_out: Sequence[str] = ()  # sentences on work of the sources that has no rows

    @property
    def tolerance(self) -> float:
        return self.comparison.tolerance

    @cached_property
    def _counted(self) -> list[Pair]:
        """The parts of a fused layer, and conversions, have rows but are no part of the sum."""
        return [pair for pair in self.comparison.pairs if pair.row["count"]]

    @cached_property
    def _summed(self) -> list[Pair]:
        return [pair for pair in self._counted if pair.times]

    @property
    def _times(self) -> list[tuple[Row, Row]]:
        return [both for pair in self._summed if (both := pair.times)]

    @cached_property
    def speedup(self) -> Speedup | None:
        """Of the sum of the cases that both sides timed, each as often as the sources run it."""
        return Speedup.of_sum(self._times) if self._summed else None

    @property
    def verdict(self) -> Verdict:
        if not self.speedup:
            return Verdict.MISSING
        verdict = self.speedup.verdict(self.tolerance)
        shares = [(p.row["count"] * p.row["median_us"], p.is_masked) for p in self._summed]
        masked = sum(time for time, is_masked in shares if is_masked) / sum(t for t, _ in shares)
        is_hidden = verdict is Verdict.SAME and masked > _MOST_MASKED
        return Verdict.INCONCLUSIVE if is_hidden else verdict

    @property
    def gaps(self) -> list[str]:
        """Sentences on what the sum lacks."""
        lacking = [pair.gap for pair in self._counted if not pair.times]
        share = f"{len(lacking):,} of {len(self._counted):,} cases"
        own = f"Incomplete: the total leaves out {share} on both sides ({tally(lacking)})."
        return [*[own] * bool(lacking), *self.left_out]

    @cached_property
    def total(self) -> Row:
        row: Row = {name: "" if kind is str else None for name, kind in COMPARISON_COLUMNS.items()}
        for side, rows in zip(("old", "new"), zip(*self._times, strict=True), strict=False):
            row[f"{side}_us"] = rounded(sum(r["count"] * r["median_us"] for r in rows), 6)
            row[f"{side}_status"] = "ok"
        described = {"case": TOTAL, "name": TOTAL, "contender": self.contender, "is_lost": False}
        outcome = {"verdict": self.verdict.value, "changes": " ".join(self.gaps)}
        return row | described | speedup_columns(self.speedup) | outcome

    @property
    def rows(self) -> list[Row]:
        """The cases, worst first, and then the total."""
        cases = (row | {"contender": self.contender} for row in self.comparison.by_urgency)
        return [*cases, self.total]

    def undecided(self) -> Iterator[Pair]:
        """Those that need another round. While the sum is open, so is every case in it."""
        # Rows that could not take turns have an ordinary interval, which bears only one look.
        all_paired = all(pair.is_paired for pair in self._summed)
        is_sum_open = all_paired and self.verdict is Verdict.INCONCLUSIVE
        for pair in self.comparison.pairs:
            if both := pair.times:
                least = LEAST_ROUNDS if pair.is_paired and all_paired else _UNPAIRED_ROUNDS
                is_early = min(row["rounds"] for row in both) < least
                is_open = pair.is_paired and pair.verdict(self.tolerance) is Verdict.INCONCLUSIVE
                if is_early or is_open or (is_sum_open and pair.row["count"]):
                    yield pair

    def summary(self) -> list[str]:
        lines = [*self.gaps, self._headline(), self.comparison.count_of_verdicts()]
        if shared := self.comparison.shared_changes:
            lines.append(f"Changed in every case: {'; '.join(shared)}.")
        return lines + [line for line in (self._sensitivity(), self._hint()) if line]

    def _headline(self) -> str:
        if not self.speedup:
            return f"No case has a time for both {self.contender} and {self.baseline}."
        outcomes = {Verdict.FASTER: "faster than", Verdict.SLOWER: "slower than"}
        outcome = outcomes.get(self.verdict, f"within {self.tolerance:g}% of")
        doubt = "it is undecided whether " * (self.verdict is Verdict.INCONCLUSIVE)
        claim = f"{self.contender} is {outcome} {self.baseline}"
        return f"In total, {doubt}{claim}: speed-up {self.speedup}."

    def _sensitivity(self) -> str:
        """How large a change must be for a race with this noise and these rounds to find it."""

        def findable(speedup: Speedup | None) -> float | None:
            if not (speedup and speedup.low and speedup.high and speedup.has_informative_interval):
                return None
            reach = _NINE_IN_TEN * math.log(speedup.high / speedup.low) / 2
            return 100 * math.expm1(math.log1p(self.tolerance / 100) + reach)

        cases = list(filter(None, (findable(pair.speedup) for pair in self.comparison.pairs)))
        if not (cases and (total := findable(self.speedup))):
            return ""
        sizes = (
            f"{total:.1f}%"
            if len(cases) == 1
            else (
                f"{total:.1f}% in the total, {statistics.median(cases):.1f}% in a typical case "
                f"and {max(cases):.1f}% in the least certain case"
            )
        )
        return f"With this much noise, a change must reach {sizes} to be found 9 times in 10."

    def _hint(self) -> str:
        pairs = [pair for pair in self.comparison.pairs if pair.times]
        rows = [row for pair in pairs for row in pair.times or ()]
        if is_busy(rows):
            busy = flags_of(rows).count("contended")
            return (
                f"The machine was busy: other work held up {busy:,} of {len(rows):,} rows, "
                "so the times are not an idle machine's. Stop that work, and race again."
            )
        if apart := sum(not pair.is_paired for pair in pairs):
            return (
                f"Cases that did not take turns: {apart:,}. They were measured at different times "
                "or did not fit in memory together, so their intervals are wider."
            )
        if still_open := sum(
            pair.verdict(self.tolerance) is Verdict.INCONCLUSIVE for pair in pairs
        ):
            return (
                f"Cases left undecided: {still_open:,}. A higher --max-time or --rounds decides "
                "more, unless a case's true change lies close to the tolerance."
            )
        return ""


@dataclass(frozen=True)
class Race:
    results: Results
    duels: Sequence[Duel]

    @classmethod
    def of(
        cls,
        results: Results,
        tolerance: float = TOLERANCE,
        contenders: Sequence[str] = (),
        left_out: Sequence[str] = (),
    ) -> Self:
        """The first of `contenders` is the baseline. By default they are those of the rows."""
        names = contenders or distinct(results.rows, "contender")
        if len(names) < 2:
            raise BadInput("these results have only one contender; name a second folder to compare")
        rows, widened = with_stand_ins(results.rows)
        baseline, *others = (
            replace(results, rows=[row for row in rows if row["contender"] == name])
            for name in names
        )
        comparisons = (Comparison(baseline, own, tolerance, matched_contenders) for own in others)
        named = zip(names[1:], comparisons, strict=True)
        left_out = [*left_out, *reading_notes(results.usage), *widened]
        return cls(results, [Duel(name, names[0], each, left_out) for name, each in named])

    @property
    def rows(self) -> list[Row]:
        return [row for duel in self.duels for row in duel.rows]


def reading_notes(usage: Sequence[Row]) -> Iterator[str]:
    """What each source has that no row stands for, and any dimension that was ignored."""
    for (workload,), uses in grouped(usage, "workload").items():
        if skipped := skipped_in(uses[0]).total():
            noun, verb = ("operation", "was") if skipped == 1 else ("operations", "were")
            yield f"Incomplete: {skipped:,} {noun} of {workload} {verb} skipped in reading."
    yield from filter(None, distinct(usage, "note"))
