"""What charts share: panels, legends, and logarithmic axes with plain numbers."""

import math
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.textpath import text_to_path
from matplotlib.ticker import FixedLocator, FuncFormatter, MaxNLocator, NullLocator

from layermark.report.numbers import Value
from layermark.report.style import Look

LINE_INCHES = 0.135
CHARACTER_INCHES = 0.066
_KEY_INCHES = 0.42
_PANEL_INCHES = 2.2
_STEPS = ((1, 1.2, 1.5, 2, 3, 4, 5, 7), (1, 1.5, 2, 3, 5, 7), (1, 2, 5), (1, 3), (1,))

Speller = Callable[[float], str]


def wrapped(text: str, inches: float) -> str:
    width = int(inches / CHARACTER_INCHES)
    return "\n".join(textwrap.fill(line, width) for line in text.splitlines())


def lines_in(texts: Iterable[str]) -> int:
    return max((len(text.splitlines()) for text in texts), default=0)


def longest_in(texts: Iterable[str]) -> int:
    return max(len(line) for text in texts for line in text.split("\n"))


def marked(look: Look, *, hollow: bool = False) -> Look:
    face = "white" if hollow else look["color"]
    return {"color": look["color"], "marker": look["marker"], "markerfacecolor": face}


def marker_keys(looks: Mapping[str, Look]) -> list[Artist]:
    return [
        Line2D([], [], linestyle="", label=name, **marked(look)) for name, look in looks.items()
    ]


def figure_with_legend(width: float, height: float, keys: Sequence[Artist]) -> Figure:
    """`height` is without the legend."""
    figure = Figure((width, height), layout="constrained")
    if keys:
        add_legend(figure, keys, [str(key.get_label()) for key in keys])
    return figure


def add_legend(figure: Figure, keys: Sequence[Artist], labels: Sequence[str]) -> None:
    """The legend has as many columns as fit, and the figure grows to hold it."""
    width = figure.get_figwidth()
    labels = [wrapped(label, width - _KEY_INCHES - 0.3) for label in labels]
    inches = np.array([_KEY_INCHES + max(map(_inches_of, text.split("\n"))) for text in labels])
    tries = range(len(keys), 1, -1)
    columns = next((n for n in tries if sum(map(max, np.array_split(inches, n))) <= width), 1)
    height = math.ceil(len(keys) / columns) * (0.04 + LINE_INCHES * lines_in(labels))
    figure.set_figheight(figure.get_figheight() + height)
    # Given apart from their keys, labels that begin with an underscore are shown too.
    figure.legend(keys, labels, loc="outside upper center", ncols=columns)


def _inches_of(line: str) -> float:
    points, _, _ = text_to_path.get_text_width_height_descent(line, FontProperties(), False)
    return points / 72


def panel_grid(
    titles: Sequence[str], width: float, keys: Sequence[Artist], height: float = 1.35
) -> tuple[Figure, list[Axes]]:
    """A lone panel has no title: the caption says what it is."""
    most = max(1, int(width / _PANEL_INCHES))
    rows = math.ceil(len(titles) / most)
    columns = math.ceil(len(titles) / rows)
    texts = [wrapped(title, width / columns - 0.6) if len(titles) > 1 else "" for title in titles]
    height = max(height, 1.8) if rows == 1 else height
    figure = figure_with_legend(width, 0.3 + rows * (height + LINE_INCHES * lines_in(texts)), keys)
    panels: list[Axes] = []
    for number, text in enumerate(texts, 1):
        panels.append(figure.add_subplot(rows, columns, number, title=text))
        panels[-1].grid(True)
    return figure, panels


def name_axes(figure: Figure, x: str, y: str) -> None:
    if len(figure.axes) == 1:
        figure.axes[0].set(xlabel=x, ylabel=y)
    else:
        figure.supxlabel(x)
        figure.supylabel(y)


def draw_values(
    panel: Axes, places: Sequence[float], values: Sequence[Value], *, upright: bool, **look: Any
) -> None:
    centres, reaches = (
        [v.centre for v in values],
        list(zip(*(v.reach for v in values), strict=True)),
    )
    if values and upright:
        panel.errorbar(places, centres, yerr=reaches, **look)
    elif values:
        panel.errorbar(centres, places, xerr=reaches, **look)


def log_limits(values: Iterable[Value], margin: float = 0.06) -> tuple[float, float]:
    """Around the centres and their intervals. A very wide interval runs off the axis."""
    centres, lows, highs = zip(
        *((v.centre, v.low or v.centre, v.high or v.centre) for v in values), strict=True
    )
    low, high = max(min(lows), min(centres) / 3), min(max(highs), max(centres) * 3)
    room = max(1.05, (high / low) ** margin)
    return low / room, high * room


def log_ticks(axis: Axis, most: int, spell: Speller) -> None:
    """Call it when the limits are final."""
    low, high = axis.get_view_interval()
    decades = range(math.floor(math.log10(low)), math.ceil(math.log10(high)))
    for steps in _STEPS:
        ticks = [
            t for power in decades for step in steps if low <= (t := step * 10.0**power) <= high
        ]
        if len(ticks) <= most:
            break
    if high < 2 * low and len(ticks) < min(3, most):
        even = MaxNLocator(most, steps=[1, 2, 5, 10]).tick_values(low, high)
        ticks = [tick for tick in even if low <= tick <= high]
    stride = max(1, math.ceil(len(ticks) / most))
    set_ticks(axis, ticks[(ticks.index(1) if 1 in ticks else 0) % stride :: stride], spell)


def set_ticks(axis: Axis, ticks: Sequence[float], spell: Speller) -> None:
    axis.set_major_locator(FixedLocator(ticks))
    axis.set_major_formatter(FuncFormatter(lambda value, _: spell(value)))
    axis.set_minor_locator(NullLocator())
