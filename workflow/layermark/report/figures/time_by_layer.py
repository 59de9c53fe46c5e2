"""Each layer's time in each mode: dots on a logarithmic axis."""

from layermark.analysis.rows import distinct, timed
from layermark.analysis.survey import Survey
from layermark.analysis.table import Row
from layermark.report.captions import conditions, is_untuned, left_out, marks
from layermark.report.charts.dots import Dot, Scale, dot_chart, most_rows
from layermark.report.exhibit import Plot, Wish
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
    slowest,
)
from layermark.report.style import MOST_SERIES


def draw(survey: Survey, wish: Wish) -> Plot | None:
    every = single_layers(survey.rows)
    if not timed(every):
        return None
    looks = setup_looks(every, MOST_SERIES)
    rows = at_largest_batch([row for row in every if row["setup"] in looks])
    most = most_rows(len(looks), len(distinct(rows, "mode")), wish.width, lines=2)
    rows = slowest(rows, most, "label")
    dots = [
        Dot(mode_of(row), _with_shape(row), row["setup"], time_of(row), is_untuned(row))
        for row in rows
    ]
    panels = list(map(mode_of, in_mode_order(rows)))
    figure = dot_chart(dots, panels, looks, Scale("time per call", format_time), wish.width)
    caption = (
        "Time of one call for each layer, at its largest batch size, with its input's shape."
        + left_out(
            len(distinct(rows, "label")), len(distinct(every, "label")), "layers, the slowest"
        )
        + left_out(len(looks), len(distinct(every, "setup")), "setups")
        + marks(gaps_in(rows), hollow=any(map(is_untuned, rows)))
        + f" {conditions(survey, rows)}"
    )
    return Plot("Time by layer and mode", caption, picked(rows, TIME_NUMBERS), figure)


def _with_shape(row: Row) -> str:
    return f"{row['label']}\n{TIMES.join(str(row[key]) for key in 'ncdhw' if row[key])}"
