"""What a lower precision gains in speed, against the error that it makes."""

from layermark.analysis.contrasts import contrasts
from layermark.analysis.result_set import ResultSet
from layermark.analysis.rows import distinct, grouped
from layermark.analysis.speedup import Speedup
from layermark.core.axes import Precision
from layermark.report.captions import conditions, is_untuned, marks
from layermark.report.charts.frame import (
    log_limits,
    log_ticks,
    marked,
    marker_keys,
    name_axes,
    panel_grid,
)
from layermark.report.item import FigureOptions, Plot
from layermark.report.numbers import Value, format_ratio
from layermark.report.picking import picked
from layermark.report.style import INK, plain_looks

_NUMBERS = ("label", "setup", "mode", "n", "precision", "speedup", "relative_error", "case")


def draw(result_set: ResultSet, options: FigureOptions) -> Plot | None:
    found = contrasts(result_set, "precision", options.reference)
    sides = {
        id(row): row | {"speedup": ratio, "hollow": is_untuned(row)}
        for each in found
        for old, new in each.shared
        for row, ratio in ((old, 1.0), (new, Speedup.of_rows(old, new).ratio))
        if row["precision"] != Precision.INT8  # its check knows nothing of quantisation's error
    }
    rows = [row for row in sides.values() if row["relative_error"]]
    if len(precisions := distinct(rows, "precision")) < 2:
        return None
    looks = {name: look for name, look in plain_looks(Precision).items() if name in precisions}
    figure, (panel,) = panel_grid([""], options.width, marker_keys(looks), height=2.2)
    for (precision, hollow), own in grouped(rows, "precision", "hollow").items():
        x, y = ([row[column] for row in own] for column in ("speedup", "relative_error"))
        look = marked(looks[precision], hollow=hollow)
        panel.plot(x, y, linestyle="", markeredgewidth=0.6, alpha=0.7, **look)
    panel.axvline(1, color=INK, linewidth=0.6, zorder=1)
    panel.set(xscale="log", xlim=log_limits(map(Value, distinct(rows, "speedup"))))
    panel.set(yscale="log", ylim=log_limits(map(Value, distinct(rows, "relative_error"))))
    log_ticks(panel.xaxis, int(1.5 * options.width), format_ratio)
    log_ticks(panel.yaxis, 7, lambda error: f"{error:.0e}".replace("e-0", "e-"))
    name_axes(figure, f"speed-up over {found[0].base}", "relative error in L2")
    exact = sum(row["relative_error"] == 0 for row in sides.values())
    caption = (
        "Error against speed, with a point for each case and precision. The error is against "
        "float64 on the same rounded inputs, in the worst of a case's outputs."
        + f" Not drawn, being exact: {exact}." * bool(exact)
        + marks([], hollow=any(distinct(rows, "hollow")))
        + f" {conditions(result_set, rows)}"
    )
    return Plot("Error against speed", caption, picked(rows, _NUMBERS), figure)
