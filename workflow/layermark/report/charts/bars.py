"""Stacked bars from zero, lying down so that their names have room."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.markers import CARETRIGHT
from matplotlib.patches import Patch

from layermark.report.charts.frame import (
    CHARACTER_INCHES,
    LINE_INCHES,
    draw_values,
    figure_with_legend,
    lines_in,
    longest_in,
    wrapped,
)
from layermark.report.numbers import Value
from layermark.report.style import Look


class Bar(NamedTuple):
    panel: str
    name: str
    parts: dict[str, float]
    note: str = ""  # written beside its end
    total: Value | None = None  # for an interval


def bar_chart(
    bars: Sequence[Bar], looks: Mapping[str, Look], axis_name: str, width: float, *, share: bool
) -> Figure:
    """`share` gives all the panels one scale."""
    keys = [Patch(label=name, **_filled(look)) for name, look in looks.items()]
    panels: dict[str, list[Bar]] = {}
    for bar in bars:
        panels.setdefault(bar.panel, []).append(bar._replace(name=wrapped(bar.name, 0.35 * width)))
    names = [bar.name for own in panels.values() for bar in own]
    notes = [bar.note for bar in bars]
    room = width - 0.3 - CHARACTER_INCHES * longest_in(names)
    titles = [wrapped(title, room) if len(panels) > 1 else "" for title in panels]
    between = LINE_INCHES * lines_in(titles) + (0.12 if share else 0.3)
    inches = (
        0.45 + len(panels) * between + len(bars) * (0.09 + LINE_INCHES * lines_in([*names, *notes]))
    )
    figure = figure_with_legend(width, inches, keys)
    heights = list(map(len, panels.values()))
    axes = figure.subplots(len(panels), sharex=share, squeeze=False, height_ratios=heights)
    for panel, title, own in zip(axes.flat, titles, panels.values(), strict=True):
        _draw(panel, own, looks)
        panel.set_title(title, loc="left")
        panel.set_xlim(0, _limit(bars if share else own, room))
    axes[-1, 0].set_xlabel(wrapped(axis_name, room))
    return figure


def _filled(look: Look) -> Look:
    return {"facecolor": look["color"], "hatch": look["hatch"], "edgecolor": "white", "lw": 0.4}


def _end(bar: Bar) -> float:
    """A very wide interval ends in an arrow, lest it shrink all the bars."""
    length = sum(bar.parts.values())
    return min(bar.total.high or length, 1.5 * length) if bar.total else length


def _limit(bars: Sequence[Bar], inches: float) -> float:
    notes = ((bar, CHARACTER_INCHES * longest_in([bar.note])) for bar in bars)
    return max(_end(bar) / max(0.4, 1 - note / inches) for bar, note in notes)


def _draw(panel: Axes, bars: Sequence[Bar], looks: Mapping[str, Look]) -> None:
    starts = [0.0] * len(bars)
    for part, look in looks.items():
        lengths = [bar.parts.get(part, 0) for bar in bars]
        panel.barh(range(len(bars)), lengths, 0.72, starts, **_filled(look))
        starts = [start + length for start, length in zip(starts, lengths, strict=True)]
    whole = {at: bar.total for at, bar in enumerate(bars) if bar.total and bar.total.high}
    totals = {at: total._replace(high=_end(bars[at])) for at, total in whole.items()}
    if cut := [at for at in whole if whole[at] != totals[at]]:
        panel.plot([_end(bars[at]) for at in cut], cut, marker=CARETRIGHT, color="black", ls="")
    whisker = {"color": "black", "linestyle": "", "elinewidth": 0.7, "capsize": 1.5}
    draw_values(panel, list(totals), list(totals.values()), upright=False, **whisker)
    for at, bar in enumerate(bars):
        beside: Look = {"xytext": (3, 0), "textcoords": "offset points", "va": "center_baseline"}
        blank = {"facecolor": "white", "linewidth": 0, "pad": 0.5}
        panel.annotate(bar.note, (_end(bar), at), bbox=blank, **beside)
    panel.set_yticks(range(len(bars)), [bar.name for bar in bars])
    panel.set_ylim(len(bars) - 0.5, -0.5)
    panel.tick_params(axis="y", length=0)
    panel.grid(True, axis="x")
