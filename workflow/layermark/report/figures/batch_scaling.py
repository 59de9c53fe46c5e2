"""Time per image against batch size: a panel for each layer."""

from layermark.analysis.result_set import ResultSet
from layermark.analysis.rows import distinct, grouped, timed
from layermark.report.captions import conditions, coverage, is_untuned, marks
from layermark.report.charts.frame import name_axes
from layermark.report.charts.lines import MOST_LINES, Knot, line_chart, most_panels
from layermark.report.item import FigureOptions, Plot
from layermark.report.numbers import format_time, time_of
from layermark.report.picking import (
    TIME_NUMBERS,
    gaps_in,
    in_mode_order,
    mode_of,
    picked,
    setup_looks,
    single_layers,
    slowest,
)


def draw(result_set: ResultSet, options: FigureOptions) -> Plot | None:
    lines = grouped(single_layers(result_set.rows), "label", "setup").values()
    every = [row for own in lines if len(distinct(timed(own), "n")) > 1 for row in own]
    if not every:
        return None
    looks = setup_looks(every, MOST_LINES)
    rows = slowest([r for r in every if r["setup"] in looks], most_panels(options.width), "label")
    layers = distinct(rows, "label")
    knots = [
        Knot(r["label"], r["setup"], mode_of(r), r["n"], time and time.over(r["n"]), is_untuned(r))
        for r in in_mode_order(rows)
        for time in [time_of(r)]
    ]
    figure = line_chart(knots, layers, looks, format_time, options.width)
    name_axes(figure, "batch size", "time per image")
    caption = (
        f"Time per image against batch size{f', for {layers[0]}' * (len(layers) == 1)}. "
        "A flat line means that a larger batch gains nothing."
        + coverage(rows, every)
        + marks(gaps_in(rows), hollow=any(map(is_untuned, rows)))
        + f" {conditions(result_set, rows)}"
    )
    numbers = [
        row | {"us_per_image": row["median_us"] and row["median_us"] / row["n"]}
        for row in picked(rows, TIME_NUMBERS)
    ]
    return Plot("Scaling with batch size", caption, numbers, figure)
