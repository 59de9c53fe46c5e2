"""The geometric mean of every speed-up that the results hold."""

from layermark.analysis.comparison import speedup_columns
from layermark.analysis.contrasts import AXES, contrasts
from layermark.analysis.result_set import ResultSet
from layermark.report.captions import conditions, left_out
from layermark.report.item import FigureOptions, Table
from layermark.report.numbers import plain, ratio_of, supported

_MOST_OF_AN_AXIS = 8


def draw(result_set: ResultSet, options: FigureOptions) -> Table | None:
    by_axis = [contrasts(result_set, axis, options.reference) for axis in AXES]
    shown = [each for found in by_axis for each in found[:_MOST_OF_AN_AXIS]]
    if not shown:
        return None
    extremes = ["Least", "Most"] * options.is_wide
    cells, numbers = [["Setup", "Cases", "Speed-up", "95% interval", *extremes]], []
    for each in shown:
        ratios = [pair.speedup.ratio for pair in each.pairs if pair.speedup]
        if (heading := [f"{each.subject} over {each.base}"]) not in cells:
            cells.append(heading)
        ends = [plain(min(ratios)), plain(max(ratios))] * options.is_wide
        cells.append(
            [each.context or "all", f"{len(ratios):,}", *supported(ratio_of(each.mean)), *ends]
        )
        numbers.append(
            {"axis": each.axis, "value": each.value, "reference": each.reference}
            | {"setup": each.context, "shared_cases": len(ratios), **speedup_columns(each.mean)}
            | {"least": min(ratios), "most": max(ratios)}
        )
    caption = (
        "Geometric means of speed-ups, each over the cases that both of its sides timed."
        + left_out(len(shown), sum(map(len, by_axis)), "comparisons")
        + f" {conditions(result_set, [row for e in shown for pair in e.shared for row in pair])}"
    )
    return Table("Mean speed-ups", caption, numbers, cells, 1)
