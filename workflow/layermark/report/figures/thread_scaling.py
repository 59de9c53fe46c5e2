"""Speed-up against the number of threads: a panel for each layer."""

from layermark.analysis.contrasts import contrasts
from layermark.analysis.result_set import ResultSet
from layermark.analysis.rows import distinct, grouped
from layermark.report.captions import conditions, coverage, marks
from layermark.report.charts.frame import name_axes
from layermark.report.charts.lines import MOST_LINES, Knot, line_chart, most_panels
from layermark.report.figures._contrasted import (
    RATIO_NUMBERS,
    both_sides,
    is_hollow,
    rows_of,
    speedup_of,
    with_speedups,
)
from layermark.report.item import FigureOptions, Plot
from layermark.report.numbers import Value, counted, format_ratio
from layermark.report.picking import (
    at_largest_batch,
    in_mode_order,
    mode_of,
    picked,
    setup_looks,
    single_layers,
    slowest,
)
from layermark.report.style import FAINT


def draw(result_set: ResultSet, options: FigureOptions) -> Plot | None:
    found = contrasts(result_set, "threads", options.reference)
    every = single_layers([row for each in found for row in rows_of(each, each.context)])
    lines = grouped(at_largest_batch(every), "label", "setup").values()
    every = [row for own in lines if "ok" in distinct(own, "status") for row in own]
    if not every:
        return None
    looks = setup_looks(every, MOST_LINES)
    rows = [row for row in every if row["setup"] in looks]
    rows = with_speedups(slowest(rows, most_panels(options.width), "label"))
    base = found[0].reference
    titles = {row["label"]: f"{row['label']}, n={row['n']}" for row in rows}
    knots = [
        Knot(titles[r["label"]], r["setup"], mode_of(r), r["threads"], speedup_of(r), is_hollow(r))
        for r in in_mode_order(rows)
    ]
    origins = (knot._replace(x=base, value=Value(1), hollow=False) for knot in knots if knot.value)
    knots += dict.fromkeys(origins)
    figure = line_chart(knots, list(titles.values()), looks, format_ratio, options.width)
    name_axes(figure, "threads", f"speed-up over {counted(base, 'thread')}")
    for panel in figure.axes:
        panel.axline((base, 1), (2 * base, 2), color=FAINT, linewidth=0.6, zorder=1)
    caption = (
        f"Speed-up against threads{f', for {knots[0].panel}' * (len(titles) == 1)}. "
        "The grey line is perfect scaling."
        + coverage(rows, every)
        + marks([r["status"] for r in rows if not r["speedup"]], hollow=any(map(is_hollow, rows)))
        + f" {conditions(result_set, both_sides(rows))}"
    )
    return Plot("Scaling with threads", caption, picked(rows, (*RATIO_NUMBERS, "threads")), figure)
