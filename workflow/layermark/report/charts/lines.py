"""Lines over a whole number, such as a batch size, on logarithmic axes: a panel for each thing."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from layermark.report.charts.frame import (
    Speller,
    draw_values,
    log_limits,
    log_ticks,
    marked,
    marker_keys,
    panel_grid,
    set_ticks,
)
from layermark.report.numbers import Value
from layermark.report.style import INK, Look

MOST_LINES = 3  # series, each of which has a line for every mode
_DASHES: tuple[Any, ...] = ("-", "--", ":", "-.", (0, (5, 1, 1, 1, 1, 1)))


class Knot(NamedTuple):
    panel: str
    series: str
    dash: str  # what the line's dashes stand for
    x: int
    value: Value | None  # None breaks the line, and is drawn as a cross beside the axis
    hollow: bool = False


def most_panels(width: float) -> int:
    return 9 if width > 5 else 4


def line_chart(
    knots: Sequence[Knot],
    titles: Sequence[str],
    looks: Mapping[str, Look],
    spell: Speller,
    width: float,
) -> Figure:
    dashes = dict(zip(dict.fromkeys(knot.dash for knot in knots), _DASHES, strict=False))
    keys = marker_keys({n: look for n, look in looks.items() if any(k.series == n for k in knots)})
    keys += [Line2D([], [], color=INK, linestyle=dash, label=name) for name, dash in dashes.items()]
    figure, panels = panel_grid(titles, width, keys)
    for panel, title in zip(panels, titles, strict=True):
        own = sorted((knot for knot in knots if knot.panel == title), key=lambda knot: knot.x)
        for series, dash in dict.fromkeys((knot.series, knot.dash) for knot in own):
            line = [knot for knot in own if (knot.series, knot.dash) == (series, dash)]
            _draw(panel, line, looks[series], dashes[dash])
        values = [knot.value for knot in own if knot.value]
        panel.set(xscale="log", yscale="log", ylim=log_limits(values, margin=0.12))
        sizes = sorted({knot.x for knot in own})
        set_ticks(panel.xaxis, sizes[:: math.ceil(len(sizes) / 6)], "{:.0f}".format)
        log_ticks(panel.yaxis, 5, spell)
    return figure


def _draw(panel: Axes, line: Sequence[Knot], look: Look, dash: Any) -> None:
    centres = [knot.value.centre if knot.value else math.nan for knot in line]
    panel.plot([knot.x for knot in line], centres, color=look["color"], linestyle=dash)
    for hollow in (False, True):
        values = {knot.x: knot.value for knot in line if knot.value and knot.hollow == hollow}
        style = marked(look, hollow=hollow) | {"linestyle": "", "elinewidth": 0.6}
        draw_values(panel, list(values), list(values.values()), upright=True, **style)
    if gaps := [knot.x for knot in line if not knot.value]:
        edge = panel.get_xaxis_transform()
        panel.plot(gaps, [0.04] * len(gaps), "x", color=look["color"], transform=edge)
