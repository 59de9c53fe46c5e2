"""Dots with intervals: a named row for each thing, and a panel for each kind of value."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from layermark.report.charts.frame import (
    CHARACTER_INCHES,
    LINE_INCHES,
    Speller,
    Value,
    draw_values,
    figure_with_legend,
    lines_in,
    log_limits,
    log_ticks,
    longest_in,
    marked,
    marker_keys,
    wrapped,
)
from layermark.report.style import INK, Look

_LANE_INCHES = 0.07
_LEAST_PANEL_INCHES = 1.1
_TICK_INCHES = 0.5
_MOST_INCHES = 7.5


class Dot(NamedTuple):
    panel: str
    row: str
    series: str
    value: Value | None  # None is drawn as a cross beside the axis
    hollow: bool = False


class Scale(NamedTuple):
    name: str
    spell: Speller
    line: float | None = None  # a value to compare with
    limits: tuple[float, float] | None = None  # of a linear axis
    footer: str = ""  # the last row, if it sums up the others


def most_rows(series: int, panels: int, width: float, lines: int = 1) -> int:
    """As many as fit on a page."""
    stacked = 1 if width > 2 + panels * _LEAST_PANEL_INCHES else panels
    return max(3, int(_MOST_INCHES / stacked / _row_inches(series, lines)))


def _row_inches(lanes: int, lines: int) -> float:
    return max(_LANE_INCHES * lanes + 0.06, LINE_INCHES * lines + 0.025)


def dot_chart(
    dots: Sequence[Dot], order: Sequence[str], looks: Mapping[str, Look], scale: Scale, width: float
) -> Figure:
    """`order` is that of the panels."""
    names = {dot.row: wrapped(dot.row, min(2.0, 0.4 * width)) for dot in dots}
    label_inches = CHARACTER_INCHES * longest_in(names.values())
    titles = list(dict.fromkeys(order))
    side_by_side = (width - label_inches) / len(titles) >= _LEAST_PANEL_INCHES
    own = {title: [dot for dot in dots if dot.panel == title] for title in titles}
    rows = {
        title: list(dict.fromkeys(dot.row for dot in (dots if side_by_side else own[title])))
        for title in titles
    }
    # A row is shared by the series that it has, so that a lone dot sits beside its name.
    present = {(dot.row, dot.series) for dot in dots}
    lanes = {row: [series for series in looks if (row, series) in present] for row in names}
    row_inches = _row_inches(max(map(len, lanes.values())), lines_in(names.values()))
    heights = [len(names)] if side_by_side else list(map(len, rows.values()))
    inches = 0.5 + sum(0.22 + row_inches * height for height in heights)

    figure = figure_with_legend(width, inches, marker_keys(looks))
    columns = len(titles) // len(heights)
    panels = figure.subplots(
        len(heights),
        columns,
        sharex=True,
        sharey=side_by_side,
        squeeze=False,
        height_ratios=heights,
    )
    for panel, title in zip(panels.flat, titles, strict=True):
        places = {
            (row, series): at + 0.8 * ((lane + 0.5) / len(lanes[row]) - 0.5)
            for at, row in enumerate(rows[title])
            for lane, series in enumerate(lanes[row])
        }
        for series, look in looks.items():
            _draw(panel, {places[d.row, series]: d for d in own[title] if d.series == series}, look)
        _rule(panel, [names[row] for row in rows[title]], scale)
        panel.set_title(wrapped(title, (width - label_inches) / columns) if len(titles) > 1 else "")
    for panel in panels[-1]:
        panel.set_xlabel(wrapped(scale.name, (width - label_inches) / columns))
    _scale(panels[0, 0], dots, scale, int((width - label_inches) / columns / _TICK_INCHES))
    return figure


def _draw(panel: Axes, dots: Mapping[float, Dot], look: Look) -> None:
    for hollow in (False, True):
        values = {at: dot.value for at, dot in dots.items() if dot.value and dot.hollow == hollow}
        style = marked(look, hollow=hollow) | {"linestyle": ""}
        draw_values(panel, list(values), list(values.values()), upright=False, **style)
    if gaps := [at for at, dot in dots.items() if not dot.value]:
        edge = panel.get_yaxis_transform()
        panel.plot([0.035] * len(gaps), gaps, "x", color=look["color"], transform=edge)


def _rule(panel: Axes, names: Sequence[str], scale: Scale) -> None:
    for at in range(0, len(names), 2):
        panel.axhspan(at - 0.5, at + 0.5, color="0.96", linewidth=0, zorder=0)
    if scale.line:
        panel.axvline(scale.line, color=INK, linewidth=0.6, zorder=1)
    panel.set_yticks(range(len(names)), names)
    if scale.footer and names[-1].split() == scale.footer.split():
        panel.axhline(len(names) - 1.5, color=INK, linewidth=0.6)
    panel.set_ylim(len(names) - 0.5, -0.5)
    panel.tick_params(axis="y", length=0)
    panel.grid(True, axis="x", color="0.85")


def _scale(panel: Axes, dots: Sequence[Dot], scale: Scale, ticks: int) -> None:
    if scale.limits:
        panel.set_xlim(scale.limits)
        return
    values = [dot.value for dot in dots if dot.value]
    low, high = log_limits([*values, *([Value(scale.line)] if scale.line else [])])
    gutter = (high / low) ** 0.07 if len(values) < len(dots) else 1
    panel.set(xscale="log", xlim=(low / gutter, high))
    log_ticks(panel.xaxis, max(ticks, 3), scale.spell)
