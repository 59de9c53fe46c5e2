"""Where each workload's time goes: a bar for each batch size, stacked by the type of layer."""

from collections import defaultdict
from collections.abc import Sequence

from layermark.analysis.breakdown import Breakdown, breakdowns, summed_rounds
from layermark.analysis.estimate import estimate_from
from layermark.analysis.result_set import ResultSet
from layermark.report.captions import caveats, conditions, left_out, omissions, sum_note
from layermark.report.charts.bars import Bar, bar_chart
from layermark.report.item import FigureOptions, Plot
from layermark.report.numbers import time_unit, total_of
from layermark.report.style import kind_looks, shown_kind

_MOST_BARS = 28
_BARS_IN_A_TITLE = 3


def draw(result_set: ResultSet, options: FigureOptions) -> Plot | None:
    every = breakdowns(result_set)
    if not every:
        return None
    # At one batch size, the setups are the bars of one panel, where they are easy to compare.
    by_setup = len({(e.workload, e.step, e.batch_size) for e in every}) == 1 < len(every)
    shown = every[:_MOST_BARS] if by_setup else _first_panels(every)
    unit, size = time_unit(max(each.total_us for each in shown) / 2)
    bars, numbers = [], []
    for each in shown:
        parts: dict[str, float] = defaultdict(float)
        for kind, time in each.by_kind().items():
            parts[shown_kind(kind)] += time / size
        total = total_of(estimate_from(summed_rounds(each.parts)))
        note = sum_note(each.total_us, is_partial=bool(each.incomplete))
        place = f"{each.workload}, {each.step}, {batch_name(each)}", each.setup
        panel, name = place if by_setup else (_title(each), batch_name(each))
        bars.append(Bar(panel, name, parts, note, total.over(size)))
        numbers.append(
            each.columns
            | {"total_us": each.total_us, "ci_low_us": total.low, "ci_high_us": total.high}
            | {f"{kind}_us": time for kind, time in each.by_kind().items() if time}
        )
    looks = kind_looks(kind for bar in bars for kind, time in bar.parts.items() if time)
    is_one_workload = len({each.workload for each in shown}) == 1
    figure = bar_chart(bars, looks, f"time ({unit})", options.width, share=is_one_workload)
    titles = list(dict.fromkeys(bar.panel for bar in bars))
    caption = omissions(shown) + (
        f"Time of {titles[0] if len(titles) == 1 else 'each workload'}, by type of layer: "
        "the sum of its layers, each timed alone and counted as often as it runs."
        + left_out(len(shown), len(every), "bars")
        + caveats(shown)
        + f" {conditions(result_set, [row for each in shown for row in each.rows])}"
    )
    return Plot("Where the time goes", caption, numbers, figure)


def _first_panels(every: Sequence[Breakdown]) -> list[Breakdown]:
    """Whole panels, and one of every workload before any has a second."""
    panels: dict[str, dict[str, list[Breakdown]]] = {}
    for each in every:
        panels.setdefault(each.workload, {}).setdefault(_title(each), []).append(each)
    ranked = [(rank, bars) for own in panels.values() for rank, bars in enumerate(own.values())]
    kept: list[Breakdown] = []
    for _, bars in sorted(ranked, key=lambda pair: pair[0]):
        taken = len(kept) + _BARS_IN_A_TITLE * len(set(map(_title, kept)))
        if not kept or taken + len(bars) <= _MOST_BARS:
            kept += sorted(bars, key=lambda each: each.batch_size or 0)[-_MOST_BARS:]
    return sorted(kept, key=lambda each: list(panels).index(each.workload))


def batch_name(breakdown: Breakdown) -> str:
    return f"batch {breakdown.batch_size}" if breakdown.batch_size else "as stated"


def _title(breakdown: Breakdown) -> str:
    return f"{breakdown.workload}, {breakdown.step}, on {breakdown.setup}"
