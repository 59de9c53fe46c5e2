"""Each layer's time in each mode: dots on a logarithmic axis."""

from collections.abc import Sequence

from layermark.analysis.result_set import ResultSet
from layermark.analysis.rows import timed
from layermark.analysis.table import Row
from layermark.report.captions import conditions, coverage, is_untuned, marks
from layermark.report.charts.dots import Dot, Scale, dot_chart
from layermark.report.item import FigureOptions, Plot
from layermark.report.numbers import TIMES, format_time, time_of
from layermark.report.picking import (
    TIME_NUMBERS,
    at_largest_batch,
    gaps_in,
    in_mode_order,
    mode_of,
    picked,
    setup_looks,
    single_layers,
    slowest_that_fit,
)
from layermark.report.style import MOST_SERIES


def draw(result_set: ResultSet, options: FigureOptions) -> Plot | None:
    every = single_layers(result_set.rows)
    if not timed(every):
        return None
    looks = setup_looks(every, MOST_SERIES)
    rows = at_largest_batch([row for row in every if row["setup"] in looks])
    rows = slowest_that_fit(rows, _dots, options.width, "label")
    panels = list(map(mode_of, in_mode_order(rows)))
    figure = dot_chart(
        _dots(rows), panels, looks, Scale("time per call", format_time), options.width
    )
    caption = (
        "Time of one call for each layer, at its largest batch size, with its input's shape."
        + coverage(rows, every)
        + marks(gaps_in(rows), hollow=any(map(is_untuned, rows)))
        + f" {conditions(result_set, rows)}"
    )
    return Plot("Time by layer and mode", caption, picked(rows, TIME_NUMBERS), figure)


def _dots(rows: Sequence[Row]) -> list[Dot]:
    def name(row: Row) -> str:
        return f"{row['label']}\n{TIMES.join(str(row[key]) for key in 'ncdhw' if row[key])}"

    return [Dot(mode_of(r), name(r), r["setup"], time_of(r), is_untuned(r)) for r in rows]
