"""The answers with which the page opens: when and where, what changed, what is slow, what to do."""

import math
import re
import statistics
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

from layermark.analysis.breakdown import at_largest_batch, breakdowns
from layermark.analysis.contrasts import contrasts
from layermark.analysis.headroom import headroom_by_workload
from layermark.analysis.labels import short_name
from layermark.analysis.race import Duel
from layermark.analysis.result_set import ResultSet
from layermark.analysis.rows import distinct, timed
from layermark.analysis.speedup import Verdict
from layermark.analysis.table import Row
from layermark.core.values import spell
from layermark.report.numbers import (
    TIMES,
    Value,
    counted,
    format_share,
    format_time,
    ratio_of,
    supported,
)
from layermark.report.picking import mode_of
from layermark.report.tables.changes import cases_of, is_change, speedup_texts, verdict_of

_MOST_SUMS, _MOST_CASES, _MOST_TIPS = 2, 3, 3
_VERDICTS = ("now fails", *Verdict)
_DRIFT = "The two were measured at different times, so the machine's drift can look like a change."


class Tip(NamedTuple):
    text: str
    how: str = ""  # a flag or a line of code


class Change(NamedTuple):
    """One candidate against its baseline."""

    duel: Duel
    headline: str
    total: str
    counts: Sequence[tuple[str, int]]  # of each verdict
    worst: Sequence[tuple[str, str, str]]  # the first slowdowns, or else gains: case, text, verdict
    drift: str  # a warning, if the two never took turns
    method: str

    @classmethod
    def of(cls, duel: Duel) -> Self:
        cases, tolerance = cases_of(duel), f"{spell(duel.tolerance)}%"
        outcome = {
            Verdict.FASTER: "is faster in total than",
            Verdict.SLOWER: "is slower in total than",
            Verdict.SAME: f"is in total within {tolerance} of",
            Verdict.MISSING: "shares no timed case with",
        }.get(duel.verdict, "is not clearly faster or slower in total than")
        counts = Counter(map(verdict_of, cases))
        changed = list(filter(is_change, cases))
        worst = [row for row in changed if row["verdict"] != Verdict.FASTER] or changed
        judged, turns = sum(bool(r["speedup"]) for r in cases), sum(r["took_turns"] for r in cases)
        taken = f"In {turns:,} of {counted(judged, 'case')}, the" if turns < judged else "The"
        drift = _DRIFT if judged and not turns else ""
        how = f"{taken} two took turns, which cancels the machine's drift." if turns else drift
        return cls(
            duel,
            f"{duel.contender} {outcome} {duel.baseline}",
            _ratio(*speedup_texts(duel.total)),
            [(verdict, counts[verdict]) for verdict in _VERDICTS if counts[verdict]],
            [
                (_case(row), _ratio(*speedup_texts(row)) or verdict_of(row), verdict_of(row))
                for row in worst[:_MOST_CASES]
            ],
            drift,
            f"A case has changed if its whole 95% interval lies beyond {tolerance}. {how}",
        )


def _ratio(centre: str, interval: str) -> str:
    return f"{centre}{TIMES}" * bool(centre) + f" ({interval})" * bool(interval)


def _case(row: Row) -> str:
    return ", ".join(filter(None, (row["label"], mode_of(row), f"batch {row['n']}", row["way"])))


def dates(result_set: ResultSet) -> str:
    stamps = distinct(result_set.rows, "measured_at")
    days = sorted(day[0] for stamp in stamps if (day := re.match(r"\d{4}-\d\d-\d\d", stamp)))
    return " to ".join(dict.fromkeys(days[:1] + days[-1:]))


def machines(result_set: ResultSet) -> str:
    return ", ".join(filter(None, distinct(result_set.rows, "device_name")))


def noise_floor(result_set: ResultSet) -> str:
    rows = timed(result_set.rows)
    reaches = sorted(
        max(row["ci_high_us"] / row["median_us"], row["median_us"] / row["ci_low_us"]) - 1
        if row["ci_low_us"]
        else math.inf  # its interval was too wide to show
        for row in rows
        if row["rounds"] > 1
    )
    if not reaches:
        return "Unknown: one round gives no interval." if rows else "Unknown: no row has a time."
    usual, most = statistics.median(reaches), reaches[int(0.9 * (len(reaches) - 1) + 0.5)]
    if most == math.inf:
        wild = f"{reaches.count(math.inf):,} of {counted(len(reaches), 'time')}"
        return f"Unknown: for {wild}, the rounds differ too much to give an interval."
    floors = [row["floor_us"] for row in rows if row["floor_us"]]
    timer = (
        f" The timer reads {format_time(max(floors))} at most for an empty call." if floors else ""
    )
    return (
        f"Half of the 95% intervals stay within {format_share(usual)} of their median, and nine "
        f"in ten within {format_share(most)}. A smaller difference may be noise.{timer}"
    )


def costs(result_set: ResultSet, *, is_busy: bool) -> Iterator[str]:
    """The first sum of each workload, and then further sums while there is room."""
    every = at_largest_batch(breakdowns(result_set))
    every.sort(key=lambda each: _is_baseline(result_set, each.rows[0]))
    firsts = {each.workload: each for each in reversed(every)}
    for each in sorted(every, key=lambda each: firsts[each.workload] is not each)[:_MOST_SUMS]:
        (kind, time), *_ = each.by_kind().items()
        part = max(each.parts, key=lambda part: part.time_us)
        layers = f"{each.incomplete} The other layers" if each.incomplete else "The layers"
        yield (
            f"{layers} of {each} add up to {format_time(each.total_us)}"
            + f". {format_share(time / each.total_us)} of that is {kind.replace('_', ' ')}, and "
            f"the largest part is {short_name(part.name)} ({mode_of(part.row)}), "
            f"with {format_share(part.time_us / each.total_us)}."
            + "".join(f" {caveat}" for caveat in each.caveats(["contended"] * is_busy))
        )
    if not every and (rows := timed(result_set.rows)):
        row = max(rows, key=lambda row: row["median_us"])
        yield (
            f"The slowest case is {row['label']} ({mode_of(row)}, batch size {row['n']}) on "
            f"{row['setup']}, at {format_time(row['median_us'])}."
        )


def _is_baseline(result_set: ResultSet, row: Row) -> bool:
    """Of a comparison between folders, or of a race. Its candidate is of more interest."""
    first, *others = result_set.folders
    race = result_set.folders[row["results"]].race
    is_first_folder = bool(others) and row["results"] == first
    return is_first_folder or bool(race and row["contender"] in race.contenders[:1])


def advice(result_set: ResultSet, *, is_busy: bool) -> list[Tip]:
    """What `layermark advise` proved, if it was run. Otherwise, where the results leave room."""
    if is_busy:
        return [Tip("Measure again on an idle machine. These times support no advice.")]
    if tried := [row for results in result_set.folders.values() for row in results.advice]:
        proven = [_proven(row) for row in tried if row["recommended"]]
        others = [row for row in tried if not row["recommended"]]
        why = "; ".join(r["change"] + f" ({r['note']})" * bool(r["note"]) for r in others)
        nothing = [Tip("No change that was tried is recommended.")]
        return (proven or nothing) + [Tip(f"Not recommended: {why}.")] * bool(others)
    return [*_faster_setups(result_set), *_savings(result_set)]


def _proven(row: Row) -> Tip:
    if not row["measured"]:
        guess = f": predicted {row['predicted']:.2f}{TIMES}" if row["predicted"] else ""
        return Tip(f"{row['change']}{guess}, not measured.", row["how"])
    ratio = _ratio(*supported(Value(row["measured"], row["measured_low"], row["measured_high"])))
    error = f" Output error: {row['output_error']:.1e}." if row["output_error"] else ""
    model = row["workload"] or "the whole model"
    return Tip(f"{row['change']}: a measured speed-up of {ratio} on {model}.{error}", row["how"])


def _faster_setups(result_set: ResultSet) -> Iterator[Tip]:
    for axis in ("precision", "layout", "algorithm"):
        found = contrasts(result_set, axis, None)
        if faster := [each for each in found if each.mean.verdict() is Verdict.FASTER]:
            each = max(faster, key=lambda contrast: contrast.mean.ratio)
            yield Tip(
                f"Try {each.subject} in place of {each.base}"
                + f" on {each.context}" * bool(each.context)
                + f": a speed-up of {_ratio(*supported(ratio_of(each.mean)))}, as a geometric mean "
                f"over {counted(len(each.shared), 'case')}."
            )


def _savings(result_set: ResultSet) -> Iterator[Tip]:
    """The largest saving at each batch size."""
    lists: dict[int, str] = {}
    every = headroom_by_workload(result_set)
    for title in sorted(
        every, key=lambda title: _is_baseline(result_set, every[title][0].part.row)
    ):
        first = every[title][0]
        if first.gain_us:
            lists.setdefault(first.part.row["n"], title)
    for title in list(lists.values())[:_MOST_TIPS]:
        first = every[title][0]
        is_rival = first.rival and first.to_rival_us >= first.to_roof_us
        at_peak = "if it reached the device's peak rate"
        how = f"with {first.rival['setup']}" if is_rival and first.rival else at_peak
        yield Tip(
            f"{short_name(first.part.name)} ({mode_of(first.part.row)}) takes "
            f"{format_time(first.part.time_us)} in {title}. "
            f"It would take {format_time(first.gain_us)} less {how}."
        )
