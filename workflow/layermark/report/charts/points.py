"""One column against another, with a series for each look and a panel for each title."""

from collections.abc import Mapping, Sequence
from math import nan
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from layermark.analysis.labels import clipped
from layermark.report.charts.frame import (
    CHARACTER_INCHES,
    draw_values,
    log_limits,
    log_ticks,
    longest_in,
    marked,
    marker_keys,
    panel_grid,
    set_ticks,
)
from layermark.report.numbers import Value, plain
from layermark.report.style import INK, Look

_MOST_TICKS = 6


class Point(NamedTuple):
    panel: str
    series: str
    x: Any  # a number, or the name of a category
    value: Value | None  # None breaks the line, and is drawn as a cross beside the axis
    hollow: bool = False


class Drawing(NamedTuple):
    log_x: bool
    log_y: bool
    is_joined: bool  # whether a line runs through each series
    line: float | None = None  # a value of y to compare with


def point_chart(
    points: Sequence[Point], looks: Mapping[str, Look], drawing: Drawing, width: float
) -> Figure:
    """All panels have the same scales. A linear y axis starts at zero."""
    titles = list(dict.fromkeys(point.panel for point in points))
    keys = marker_keys({name: look for name, look in looks.items() if name})
    figure, panels = panel_grid(titles, width, keys, 2.1 if len(titles) == 1 else 1.6)
    names = list(dict.fromkeys(point.x for point in points if isinstance(point.x, str)))
    if names:  # the series stand side by side within each category
        shifts = {s: 0.6 * ((at + 0.5) / len(looks) - 0.5) for at, s in enumerate(looks)}
        points = [p._replace(x=names.index(p.x) + shifts[p.series]) for p in points]
    columns = panels[0].get_gridspec().ncols  # type: ignore[union-attr]
    inches = width / columns - 0.6
    for panel, title in zip(panels, titles, strict=True):
        for series, look in looks.items():
            own = [point for point in points if (point.panel, point.series) == (title, series)]
            _draw(panel, sorted(own, key=lambda point: point.x), look, drawing.is_joined)
        if names:
            slant = _name_categories(panel, names, inches)
        else:
            _scale_x(panel, sorted({point.x for point in points}), drawing.log_x, inches)
        _scale_y(panel, [point.value for point in points if point.value], drawing)
    if names:
        figure.set_figheight(figure.get_figheight() + slant * -(-len(panels) // columns))
    return figure


def _draw(panel: Axes, points: Sequence[Point], look: Look, is_joined: bool) -> None:
    if is_joined:
        centres = [point.value.centre if point.value else nan for point in points]
        panel.plot([point.x for point in points], centres, color=look["color"])
    for hollow in (False, True):
        own = [(p.x, p.value) for p in points if p.value and p.hollow == hollow]
        style = marked(look, hollow=hollow) | {"linestyle": "", "elinewidth": 0.6}
        draw_values(panel, [x for x, _ in own], [y for _, y in own], upright=True, **style)
    if gaps := [point.x for point in points if not point.value]:
        edge = panel.get_xaxis_transform()
        panel.plot(gaps, [0.03] * len(gaps), "x", color=look["color"], transform=edge)


def _name_categories(panel: Axes, names: Sequence[str], inches: float) -> float:
    """Names that do not fit side by side stand upright. Returns the inches that they then take."""
    labels = list(map(clipped, names))
    longest = CHARACTER_INCHES * longest_in(labels)
    is_upright = (longest + 0.1) * len(labels) > inches
    panel.set_xticks(range(len(labels)), labels, rotation=90 * is_upright)
    panel.set_xlim(-0.5, len(labels) - 0.5)
    panel.grid(False, axis="x")
    return longest * is_upright


def _scale_x(panel: Axes, places: Sequence[float], is_log: bool, inches: float) -> None:
    """The ticks are the values themselves wherever their labels have room."""
    label = CHARACTER_INCHES * longest_in(map(_tick, places)) + 0.08
    most = max(2, min(8, int(inches / label)))
    if is_log:
        panel.set(xscale="log", xlim=log_limits(map(Value, places)))
        log_ticks(panel.xaxis, most, _tick)
    else:
        margin = 0.05 * (places[-1] - places[0]) or 1
        panel.set_xlim(places[0] - margin, places[-1] + margin)
        _even_ticks(panel.xaxis, most, is_whole=isinstance(places[0], int))
    shares = (panel.transScale + panel.transLimits).transform([(x, 1) for x in places])[:, 0]
    if isinstance(places[0], int) and all(shares[1:] - shares[:-1] >= label / inches):
        set_ticks(panel.xaxis, places, _tick)


def _scale_y(panel: Axes, values: Sequence[Value], drawing: Drawing) -> None:
    if drawing.line:
        panel.axhline(drawing.line, color=INK, linewidth=0.6, zorder=1)
        values = [*values, Value(drawing.line)]
    if drawing.log_y:
        panel.set(yscale="log", ylim=log_limits(values, margin=0.1))
        log_ticks(panel.yaxis, _MOST_TICKS, _tick)
        return
    centres = [value.centre for value in values]
    top = min(max(value.high or value.centre for value in values), 1.5 * max(centres))
    panel.set_ylim(1.08 * min(0, *centres), 1.08 * max(0, top) or 1)
    _even_ticks(panel.yaxis, _MOST_TICKS, is_whole=False)


def _even_ticks(axis: Axis, most: int, *, is_whole: bool) -> None:
    low, high = axis.get_view_interval()
    ticks = MaxNLocator(most, steps=[1, 2, 5, 10], integer=is_whole).tick_values(low, high)
    set_ticks(axis, [tick for tick in ticks if low <= tick <= high], _tick)


def _tick(number: float) -> str:
    if number == 0 or 1e-3 <= abs(number) < 1e7:
        return plain(number + 0, 7 if number == int(number) else 4)
    return f"{number:.3g}".replace("e+0", "e").replace("e+", "e").replace("e-0", "e-")
