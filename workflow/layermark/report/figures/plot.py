"""A figure of the user's own: any column against any other. No two rows are ever averaged."""

from collections.abc import Sequence
from typing import NamedTuple

from layermark.analysis.labels import SETUP, setup_word
from layermark.analysis.result_set import ResultSet
from layermark.analysis.rows import distinct, grouped
from layermark.analysis.table import COLUMNS, Row
from layermark.core.errors import BadInput
from layermark.core.values import spell
from layermark.report.captions import conditions, is_untuned, marks, roof_remarks
from layermark.report.charts.frame import name_axes
from layermark.report.charts.points import Drawing, Point, point_chart
from layermark.report.figures._columns import DERIVED, Plotted
from layermark.report.item import FigureOptions, Plot
from layermark.report.numbers import counted
from layermark.report.picking import in_mode_order, mode_of
from layermark.report.style import MOST_SERIES, backend_looks

_MOST_PANELS, _MOST_CATEGORIES = 12, 60
_NAMED_BY_VALUE = ("backend", "layer", "name", "implementation", "device_name", "status")


class Layout(NamedTuple):
    """The columns that a plot shows, and where."""

    x: str
    y: str
    series: Sequence[str] = ()
    panel: Sequence[str] = ()
    log: Sequence[str] = ()  # x, y or both

    def groups(self, rows: Sequence[Row], *more: str) -> list[list[Row]]:
        return list(grouped(rows, *self.panel, *self.series, *more).values())

    def fits(self, rows: Sequence[Row]) -> bool:
        series, panels = (len(grouped(rows, *each)) for each in (self.series, self.panel))
        return series <= MOST_SERIES and panels <= _MOST_PANELS


def draw(asked: Layout, result_set: ResultSet, options: FigureOptions) -> Plot:
    columns = [asked.x, asked.y, *asked.series, *asked.panel]
    plotted = Plotted(result_set, columns, options.reference)
    rows = [row for row in plotted.rows if _has_place(row, asked)]
    _check(rows, asked)
    # Rows that share a measured value, such as a time, do so by chance.
    is_swept = COLUMNS.get(asked.x) is not float and asked.x not in DERIVED
    layout = _with_shapes(rows, _with_setups(rows, asked, is_swept), plotted.shapes, is_swept)
    rows = in_mode_order(sorted(rows, key=lambda row: _order(row, layout)))
    points = [
        Point(
            _name(row, layout.panel),
            _name(row, layout.series),
            _word(asked.x, row[asked.x]) if isinstance(row[asked.x], str | bool) else row[asked.x],
            plotted.value(row, asked.y),
            is_untuned(row),
        )
        for row in rows
    ]
    is_single = len(layout.groups(rows, asked.x)) == len(rows)
    is_joined = is_swept and is_single and not isinstance(points[0].x, str)
    by_backend = bool({"backend", "contender"} & set(layout.series)) or not layout.series
    backends = {p.series: r["backend"] * by_backend for p, r in zip(points, rows, strict=True)}
    line = 1 if asked.y == "speedup" else None
    drawing = Drawing("x" in asked.log, "y" in asked.log, is_joined, line)
    figure = point_chart(points, backend_looks(backends), drawing, options.width)
    x_name, y_name = plotted.name(asked.x), plotted.name(asked.y)
    name_axes(figure, x_name, y_name)

    gaps = [row["gap"] or row["status"] for row in rows if row[asked.y] is None]
    absent = len(plotted.rows) - len(rows)
    caption = (
        f"{y_name[0].upper()}{y_name[1:]} against {x_name}{_constants(rows)}."
        + " Each point is one case; cases that share a place differ in their other keys."
        * (is_swept and not is_single)
        + f" Left out: {counted(absent, 'row')} without {asked.x} or {asked.y}." * bool(absent)
        + marks(gaps, hollow=any(map(is_untuned, rows)))
        + roof_remarks(plotted.roofs, rows) * ("share_of_roof" in columns)
        + f" {conditions(result_set, plotted.with_baselines(rows))}"
    )
    shown = (*layout.panel, *layout.series, asked.x, asked.y)
    numbers = [
        {column: row[column] for column in shown}
        | {f"{asked.y}_low": value and value.low, f"{asked.y}_high": value and value.high}
        | {column: row[column] for column in ("status", "flags", "case")}
        for row, (*_, value, _) in zip(rows, points, strict=True)
    ]
    return Plot(f"{y_name} against {x_name}", caption, numbers, figure)


def _has_place(row: Row, layout: Layout) -> bool:
    """A row without a time stays, to be drawn as a cross."""
    is_gap = row["status"] != "ok" or row["gap"]
    return row[layout.x] not in (None, "") and bool(row[layout.y] is not None or is_gap)


def _check(rows: Sequence[Row], layout: Layout) -> None:
    x, y = layout.x, layout.y
    if any(isinstance(row[y], str | bool) for row in rows):
        raise BadInput(f"y: {y} is not a number. Try median_us, tflops or speedup")
    if not any(row[y] is not None and row["median_us"] for row in rows):
        raise BadInput(f"no row with a time has both {x} and {y}")
    if isinstance(rows[0][x], str) and (count := len(distinct(rows, x))) > _MOST_CATEGORIES:
        raise BadInput(f"x: {x} has {count:,} values; choose up to {_MOST_CATEGORIES} with `only`")
    for axis in layout.log:
        column = getattr(layout, axis)
        values = [v for v in distinct(rows, column) if v is not None]
        if any(isinstance(value, str | bool) or value <= 0 for value in values):
            raise BadInput(f"log: {column} has values that are not above zero")
    if not layout.fits(rows):
        limits = f"{MOST_SERIES} series and {_MOST_PANELS} panels"
        raise BadInput(f"a plot can have {limits}, and this has more; choose some with `only`")


def _with_setups(rows: Sequence[Row], layout: Layout, is_swept: bool) -> Layout:
    """Rows that were run in different ways never share a series, whether or not it was asked."""
    for column in ("mode", *SETUP):
        groups = layout.groups(rows, *[layout.x] * is_swept)
        if any(len(distinct(own, column)) > 1 for own in groups):
            as_series = layout._replace(series=[*layout.series, column])
            as_panels = layout._replace(panel=[*layout.panel, column])
            tries = (as_panels, as_series) if column == "mode" else (as_series, as_panels)
            if not (fitting := [each for each in tries if each.fits(rows)]):
                example = f"{column}={distinct(rows, column)[0]}"
                raise BadInput(
                    f"the rows also differ in {column}, which makes too many series and panels; "
                    f"choose one with `only`, such as {example}"
                )
            layout = fitting[0]
    return layout


def _with_shapes(
    rows: Sequence[Row], layout: Layout, shapes: Sequence[str], is_swept: bool
) -> Layout:
    """A sweep of a second key gets its own series. A whole model's layers stay as loose points."""
    split = layout
    for column in shapes if is_swept else ():
        if any(len(distinct(own, column)) > 1 for own in split.groups(rows, layout.x)):
            split = split._replace(series=[*split.series, column])
    return split if split.fits(rows) else layout


def _order(row: Row, layout: Layout) -> list[float]:
    """Numbers ascend. Names keep the order of the results."""
    values = (row[column] for column in (*layout.panel, *layout.series))
    return [value if isinstance(value, int | float) else 0 for value in values]


def _word(column: str, value: object) -> str:
    return spell(value).replace("_", " ") if column in ("mode", "layer") else spell(value)


def _name(row: Row, columns: Sequence[str]) -> str:
    def part(column: str) -> str:
        is_plain = column == "mode" or column in _NAMED_BY_VALUE
        return _word(column, row[column]) if is_plain else setup_word(column, row[column])

    known = [part(column) for column in columns if row[column] not in (None, "")]
    return ", ".join(dict.fromkeys(known)) or ", ".join(f"no {column}" for column in columns)


def _constants(rows: Sequence[Row]) -> str:
    """What every point has in common: its type of layer, the keys that all state, and its pass."""
    first, *others = (params.split() for params in distinct(rows, "params"))
    shared = [word for word in first if all(word in other for other in others)]
    parts = [" ".join(shared)] * (first[0] in shared and first[0] != "network")
    parts += [mode_of(rows[0])] * (len(distinct(rows, "mode")) == 1)
    return f", for {', '.join(parts)}" if parts else ""
