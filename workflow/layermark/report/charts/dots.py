"""Dots with intervals: a named row for each thing, and a panel for each kind of value."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from layermark.report.charts.frame import (
    CHARACTER_INCHES,
    LINE_INCHES,
    Speller,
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
from layermark.report.numbers import Value
from layermark.report.style import INK, Look

MOST_ROWS = 42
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


class _Grid:
    """Panels stand side by side and share their rows, or else one above the other."""

    def __init__(self, dots: Sequence[Dot], width: float) -> None:
        self.names = {dot.row: wrapped(dot.row, min(2.0, 0.4 * width)) for dot in dots}
        room = width - CHARACTER_INCHES * longest_in(self.names.values())
        panels = {dot.panel for dot in dots}
        self.columns = len(panels) if room / len(panels) >= _LEAST_PANEL_INCHES else 1
        self.panel_inches = room / self.columns
        self.rows = {
            panel: list(dict.fromkeys(d.row for d in dots if self.columns > 1 or d.panel == panel))
            for panel in panels
        }
        # A row is shared by the series that it has, so that a lone dot sits beside its name.
        self.lanes = {row: {dot.series for dot in dots if dot.row == row} for row in self.names}
        row_inches = max(
            _LANE_INCHES * max(map(len, self.lanes.values())) + 0.06,
            LINE_INCHES * lines_in(self.names.values()) + 0.025,
        )
        stacked = sum(0.22 + row_inches * len(rows) for rows in self.rows.values())
        self.inches = 0.5 + stacked / self.columns

    def places(self, panel: str, series: Sequence[str]) -> dict[tuple[str, str], float]:
        return {
            (row, name): at + 0.8 * ((lane + 0.5) / len(self.lanes[row]) - 0.5)
            for at, row in enumerate(self.rows[panel])
            for lane, name in enumerate(name for name in series if name in self.lanes[row])
        }


def fits_a_page(dots: Sequence[Dot], width: float) -> bool:
    return len({dot.row for dot in dots}) <= MOST_ROWS and _Grid(dots, width).inches <= _MOST_INCHES


def dot_chart(
    dots: Sequence[Dot], order: Sequence[str], looks: Mapping[str, Look], scale: Scale, width: float
) -> Figure:
    """`order` is that of the panels."""
    grid, titles = _Grid(dots, width), list(dict.fromkeys(order))
    looks = {name: look for name, look in looks.items() if any(d.series == name for d in dots)}
    figure = figure_with_legend(width, grid.inches, marker_keys(looks))
    heights = [len(grid.rows[title]) for title in titles[:: grid.columns]]
    shared: Look = {"sharex": True, "sharey": grid.columns > 1, "squeeze": False}
    panels = figure.subplots(len(heights), grid.columns, height_ratios=heights, **shared)
    for panel, title in zip(panels.flat, titles, strict=True):
        places = grid.places(title, list(looks))
        for series, look in looks.items():
            own = (dot for dot in dots if (dot.panel, dot.series) == (title, series))
            _draw(panel, {places[dot.row, series]: dot for dot in own}, look)
        _rule(panel, [grid.names[row] for row in grid.rows[title]], scale)
        panel.set_title(wrapped(title, grid.panel_inches) if len(titles) > 1 else "")
    for panel in panels[-1]:
        panel.set_xlabel(wrapped(scale.name, grid.panel_inches))
    _scale(panels[0, 0], dots, scale, int(grid.panel_inches / _TICK_INCHES))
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
