"""Workloads against each other, such as one network with and without its ReLUs."""

from collections.abc import Sequence

from layermark.analysis.breakdown import Breakdown, breakdowns, summed_rounds
from layermark.analysis.comparison import speedup_columns
from layermark.analysis.estimate import estimate_from
from layermark.analysis.result_set import ResultSet
from layermark.analysis.rows import distinct
from layermark.analysis.speedup import Speedup
from layermark.analysis.table import Row
from layermark.report.captions import caveats, conditions, left_out, omissions, sum_note
from layermark.report.charts.bars import Bar, bar_chart
from layermark.report.figures._contrasted import speedup_of
from layermark.report.figures.network_time import batch_name
from layermark.report.item import FigureOptions, Plot
from layermark.report.numbers import TIMES, Value, supported, time_unit, total_of
from layermark.report.style import ranked_looks

_MOST_BARS, _MOST_WORKLOADS = 20, 6


def draw(result_set: ResultSet, options: FigureOptions) -> Plot | None:
    groups: dict[str, list[Breakdown]] = {}
    for each in breakdowns(result_set):
        groups.setdefault(f"{batch_name(each)}, {each.step}, on {each.setup}", []).append(each)
    every = {title: own for title, own in groups.items() if len(own) > 1}
    if not every:
        return None
    names = list(dict.fromkeys(each.workload for own in every.values() for each in own))
    names = sorted(names, key=lambda name: name != options.reference)[:_MOST_WORKLOADS]
    titles = sorted(every, key=lambda title: all(e.workload != names[0] for e in every[title]))
    shown = {
        title: [each for name in names for each in every[title] if each.workload == name]
        for title in titles[: _MOST_BARS // (len(names) + 2)]
    }
    is_whole = all(each.wholes for own in shown.values() for each in own)
    drawn = [each for own in shown.values() for each in own]
    unit, size = time_unit(max(each.total_us for each in drawn) / 2)
    bars, numbers = [], []
    for title, own in shown.items():
        for each, row in zip(own, _totals(own, names[0], is_whole), strict=True):
            total = Value(row["total_us"], row["ci_low_us"], row["ci_high_us"]).over(size)
            note = sum_note(row["total_us"], is_partial=bool(each.incomplete))
            if ratio := speedup_of(row):
                centre, interval = supported(ratio)
                note += f"\n{centre}{TIMES}" + f" ({interval})" * bool(interval)
            bars.append(Bar(title, "", {each.workload: total.centre}, note, total))
            numbers.append(row)
    figure = bar_chart(bars, ranked_looks(names), f"time ({unit})", options.width, share=False)
    rows = [part.row for each in drawn for part in (each.wholes if is_whole else each.parts)]
    caption = omissions(drawn) + (
        "Time of each workload, "
        + ("run as one network" if is_whole else "as the sum of its layers, each timed alone")
        + f" ({next(iter(shown))})" * (len(shown) == 1)
        + "."
        + f" Beneath a time is its speed-up over {names[0]}." * any(distinct(numbers, "speedup"))
        + left_out(len(drawn), sum(map(len, every.values())), "bars")
        + " A sum is not set against one that leaves out other work."
        * any(not each.is_comparable(own[0]) for own in shown.values() for each in own)
        + caveats(drawn)
        + f" {conditions(result_set, rows)}"
    )
    return Plot("Workloads side by side", caption, numbers, figure)


def _totals(group: Sequence[Breakdown], reference: str, is_whole: bool) -> list[Row]:
    rounds = {e.workload: summed_rounds(e.wholes if is_whole else e.parts) for e in group}
    base = next((each for each in group if each.workload == reference), None)
    rows = []
    for each in group:
        own = rounds[each.workload]
        total = total_of(estimate_from(own))
        has_ratio = base and each is not base and each.is_comparable(base)
        rows.append(
            each.columns
            | {"total_us": total.centre, "ci_low_us": total.low, "ci_high_us": total.high}
            | speedup_columns(Speedup.between(rounds[reference], own) if has_ratio else None)
        )
    return rows
