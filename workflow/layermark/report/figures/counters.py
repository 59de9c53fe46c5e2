"""Hardware counters: how busy the units were, and why warps stalled."""

from collections import Counter
from collections.abc import Sequence

from layermark.analysis.counters import with_counters
from layermark.analysis.result_set import ResultSet
from layermark.analysis.table import Row
from layermark.measure.counters_ncu import METRICS
from layermark.report.captions import conditions, left_out
from layermark.report.charts.bars import Bar, bar_chart
from layermark.report.charts.dots import Dot, Scale, dot_chart
from layermark.report.item import FigureOptions, Plot
from layermark.report.numbers import Value
from layermark.report.picking import (
    at_largest_batch,
    mode_of,
    picked,
    setup_looks,
    single_layers,
    slowest,
    slowest_that_fit,
)
from layermark.report.style import OTHER, ranked_looks

_SHARES = {
    "sm_utilisation_pct": "SM busy",
    "tensor_utilisation_pct": "tensor cores busy",
    "dram_utilisation_pct": "DRAM busy",
    "l2_hit_pct": "L2 hits",
}
_STALLS = [name for name in METRICS if name.startswith("stall_")]
_NUMBERS = ("label", "setup", "mode", "n", "case")
_MOST_REASONS, _MOST_BARS = 7, 16
_METHOD = " Counters are from one call under Nsight Compute, whose launches count by their time."


def draw_utilisation(result_set: ResultSet, options: FigureOptions) -> Plot | None:
    if not (every := at_largest_batch(single_layers(with_counters(result_set)))):
        return None
    looks = setup_looks(every, 4)
    rows = [row for row in every if row["setup"] in looks]
    rows = slowest_that_fit(rows, _dots, options.width, "label", "mode")
    dots = _dots(rows)
    scale = Scale("percent", str, limits=(-12, 104))
    figure = dot_chart(dots, list(_SHARES.values()), looks, scale, options.width)
    caption = (
        "How busy the card's units were, as a share of their peak, and the L2 cache's hit rate."
        + " A cross marks a counter that the chip lacks." * any(not dot.value for dot in dots)
        + _rest(result_set, rows, every)
    )
    return Plot("Utilisation", caption, picked(rows, (*_NUMBERS, *_SHARES)), figure)


def draw_stalls(result_set: ResultSet, options: FigureOptions) -> Plot | None:
    profiled = at_largest_batch(single_layers(with_counters(result_set)))
    if not (every := [row for row in profiled if any(row[name] for name in _STALLS)]):
        return None
    setups = setup_looks(every, 4)
    rows = slowest(
        [row for row in every if row["setup"] in setups], _MOST_BARS, "setup", "label", "mode"
    )
    shares = [
        {name: 100 * (row[name] or 0) / sum(row[n] or 0 for n in _STALLS) for name in _STALLS}
        for row in rows
    ]
    totals = sum(map(Counter, shares), Counter[str]())
    named = {
        name: name.removeprefix("stall_").replace("_", " ")
        for name, _ in totals.most_common(_MOST_REASONS)
    }
    bars = []
    for row, own in zip(rows, shares, strict=True):
        parts = {reason: own[name] for name, reason in named.items()}
        bars.append(Bar(row["setup"], _name(row), parts | {OTHER: 100 - sum(parts.values())}))
    looks = ranked_looks([*named.values(), OTHER])
    figure = bar_chart(bars, looks, "share of stalled warps (%)", options.width, share=True)
    numbers = [row | bar.parts for row, bar in zip(picked(rows, _NUMBERS), bars, strict=True)]
    return Plot(
        "Stall reasons", "Why warps stalled." + _rest(result_set, rows, every), numbers, figure
    )


def _dots(rows: Sequence[Row]) -> list[Dot]:
    return [
        Dot(title, _name(row), row["setup"], None if row[name] is None else Value(row[name]))
        for row in rows
        for name, title in _SHARES.items()
    ]


def _name(row: Row) -> str:
    return f"{row['label']}, n={row['n']}\n{mode_of(row)}"


def _rest(result_set: ResultSet, rows: Sequence[Row], every: Sequence[Row]) -> str:
    omitted = left_out(len(rows), len(every), "cases at their largest batch size, the slowest")
    return f"{_METHOD}{omitted} {conditions(result_set, rows)}"
