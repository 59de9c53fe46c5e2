"""Speed-ups along one axis: a row for each layer, and the geometric mean."""

from collections.abc import Callable, Sequence

from layermark.analysis.comparison import speedup_columns
from layermark.analysis.contrasts import Contrast, contrasts
from layermark.analysis.duels import tolerance_of
from layermark.analysis.labels import setup_word
from layermark.analysis.result_set import ResultSet
from layermark.analysis.rows import distinct, grouped
from layermark.analysis.speedup import Speedup, Verdict
from layermark.analysis.table import Row
from layermark.report.captions import aliases, conditions, left_out, marks
from layermark.report.charts.dots import MOST_ROWS, Dot, Scale, dot_chart, fits_a_page
from layermark.report.figures._contrasted import (
    RATIO_NUMBERS,
    both_sides,
    is_hollow,
    rows_of,
    speedup_of,
    with_speedups,
)
from layermark.report.item import FigureOptions, Plot
from layermark.report.numbers import format_ratio
from layermark.report.picking import (
    in_mode_order,
    mode_of,
    picked,
    setup_looks,
    single_layers,
)

_TITLES = {
    "results": "Speed-up between folders",
    "contender": "Speed-up by contender",
    "cache": "Hot against cold",
    "algorithm": "What an algorithm or the heuristic costs",
}
_MOST_SERIES = 4
_MEAN = "geometric mean"


def draw(axis: str, result_set: ResultSet, options: FigureOptions) -> Plot | None:
    found = contrasts(result_set, axis, options.reference)
    bases = {each.base for each in found}
    every = single_layers([row for e in found for row in rows_of(e, _series(e, len(bases) > 1))])
    if not any(row["status"] == "ok" for row in every):
        return None
    looks = setup_looks(every, _MOST_SERIES)
    tolerance = tolerance_of(result_set)
    compared = [
        row | {"verdict": row["pair"].verdict(tolerance).value}
        for row in with_speedups(row for row in every if row["setup"] in looks)
    ]
    rows, means = compared, _means(compared)

    def dots(rows: Sequence[Row]) -> list[Dot]:
        return [*_dots(rows), *_dots(means)]

    rows = _most_telling(rows, lambda rows: fits_a_page(dots(rows), options.width))
    rows = [row for own in grouped(rows, "label").values() for row in own]
    batches = distinct(rows, "n")
    panels = list(dict.fromkeys(map(mode_of, in_mode_order([*rows, *means]))))
    base = bases.pop() if len(bases) == 1 else setup_word(axis, found[0].reference)
    scale = Scale(f"speed-up over {base}", format_ratio, line=1, footer=_MEAN)
    figure = dot_chart(dots(rows), panels, looks, scale, options.width)

    drawn, shared = (sum(row["status"] == "ok" for row in own) for own in (rows, compared))
    sizes = sorted(distinct(means, "shared_cases"))
    counts = " to ".join(map(str, dict.fromkeys(sizes[:1] + sizes[-1:])))
    drawn_slower, slower = (
        sum(row["verdict"] == Verdict.SLOWER for row in own) for own in (rows, compared)
    )
    hidden = ", drawn or not, at every batch size" * (drawn < shared)
    caption = (
        f"Speed-up over {base}"
        + f" at batch size {batches[0]}" * (len(batches) == 1)
        + f", {panels[0]}" * (len(panels) == 1)
        + ". To the right of the line is faster."
        + left_out(drawn, shared, "cases: first those that clearly changed, then the longest")
        + left_out(drawn_slower, slower, "clearly slower cases")
        + f" A geometric mean is over all {counts} cases that both sides timed{hidden}."
        * bool(means)
        + left_out(len(looks), len(distinct(every, "setup")), "setups")
        + " Whole networks are left out." * ("network" in distinct(result_set.rows, "layer"))
        + aliases(rows)
        + marks([r["status"] for r in rows if not r["speedup"]], hollow=any(map(is_hollow, rows)))
        + f" {conditions(result_set, both_sides(compared))}"
    )
    numbers = picked(rows, (*RATIO_NUMBERS, "verdict")) + means
    return Plot(_TITLES.get(axis, f"Speed-up by {axis}"), caption, numbers, figure)


def _most_telling(rows: Sequence[Row], fit: Callable[[Sequence[Row]], bool]) -> list[Row]:
    """As many as fit, in their own order: the slowdowns, then the gains, then the longest times."""

    def urgency(row: Row) -> tuple[int, float]:
        if row["verdict"] == Verdict.SLOWER:
            return 0, row["speedup"]
        if row["verdict"] == Verdict.FASTER:
            return 1, -row["speedup"]
        return 2, -(row["median_us"] or row["reference_us"] or 0)

    ranked = list(grouped(sorted(rows, key=urgency), "label", "n"))
    for most in range(min(len(ranked), MOST_ROWS), 0, -1):
        kept = set(ranked[:most])
        if fit(rows := [row for row in rows if (row["label"], row["n"]) in kept]):
            break
    return list(rows)


def _dots(rows: Sequence[Row]) -> list[Dot]:
    """Of layers, or of means."""
    has_batches = len({row.get("n") for row in rows}) > 1
    names = (f"{row['label']}, n={row['n']}" if has_batches else row["label"] for row in rows)
    return [
        Dot(mode_of(row), name, row["setup"], speedup_of(row), "pair" in row and is_hollow(row))
        for row, name in zip(rows, names, strict=True)
    ]


def _series(contrast: Contrast, with_base: bool) -> str:
    subject = contrast.subject + f" over {contrast.base}" * with_base
    return ", ".join(filter(None, (subject, contrast.context)))


def _means(rows: Sequence[Row]) -> list[Row]:
    groups = grouped((row for row in rows if row["status"] == "ok"), "setup", "mode")
    if all(len(own) == 1 for own in groups.values()):
        return []
    return [
        {"label": _MEAN, "setup": setup, "mode": mode, "shared_cases": len(own)}
        | speedup_columns(Speedup.mean_of([row["pair"].times for row in own]))
        for (setup, mode), own in groups.items()
    ]
