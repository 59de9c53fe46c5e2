"""The sentences with which the page opens."""

import math
import statistics
from collections.abc import Iterator

from layermark.analysis.breakdown import at_largest_batch, breakdowns
from layermark.analysis.comparison import Comparison
from layermark.analysis.contrasts import AXES, contrasts
from layermark.analysis.headroom import headroom_by_workload
from layermark.analysis.labels import short_name
from layermark.analysis.result_set import ResultSet
from layermark.analysis.rows import timed
from layermark.analysis.speedup import Verdict
from layermark.analysis.summary import tally
from layermark.analysis.trust import trust_in
from layermark.report.numbers import counted, format_share, format_time
from layermark.report.picking import mode_of

_MOST_WORKLOADS, _MOST_SPEEDUPS = 2, 4


def findings(result_set: ResultSet, comparison: Comparison | None) -> list[str]:
    changes = [f"Against the baseline. {' '.join(comparison.summary())}"] if comparison else []
    trust = trust_in(result_set)
    conclusions = [] if trust.is_busy else [*_headroom(result_set), *_speedups(result_set)]
    return [str(trust), *changes, *_costs(result_set, is_busy=trust.is_busy), *conclusions]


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


def _costs(result_set: ResultSet, *, is_busy: bool) -> Iterator[str]:
    every = at_largest_batch(breakdowns(result_set))
    firsts = {each.workload: each for each in reversed(every)}
    for each in [each for each in every if firsts[each.workload] is each][:_MOST_WORKLOADS]:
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


def _headroom(result_set: ResultSet) -> Iterator[str]:
    for title, (first, *_) in list(headroom_by_workload(result_set).items())[:1]:
        if not first.gain_us:
            continue
        part = first.part
        is_rival = first.rival and first.to_rival_us >= first.to_roof_us
        how = f"with {first.rival['setup']}" if is_rival and first.rival else "at the device's roof"
        yield (
            f"In {title}, the most to win back is in {short_name(part.name)} "
            f"({mode_of(part.row)}): {format_time(first.gain_us)} of its "
            f"{format_time(part.time_us)}, {how}."
        )


def _speedups(result_set: ResultSet) -> Iterator[str]:
    by_axis = filter(None, (contrasts(result_set, axis, None) for axis in AXES))
    for found in list(by_axis)[:_MOST_SPEEDUPS]:
        each = max(found, key=lambda contrast: len(contrast.shared))
        is_open = each.mean.verdict(tolerance=0) not in (Verdict.FASTER, Verdict.SLOWER)
        verdicts = (pair.verdict() for pair in each.pairs)
        clear = tally(f"clearly {v}" for v in verdicts if v in (Verdict.FASTER, Verdict.SLOWER))
        yield (
            f"The speed-up of {each.subject} over {each.base}"
            + f", on {each.context}," * bool(each.context)
            + f" is {each.mean} in geometric mean over {counted(len(each.shared), 'shared case')}"
            + ", which cannot be told from none" * is_open
            + f". Case by case: {clear}" * bool(clear and len(each.shared) > 1)
            + "."
        )
