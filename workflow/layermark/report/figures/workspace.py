"""Time against workspace: a panel for each case, and a point for each algorithm."""

from collections import Counter
from collections.abc import Mapping, Sequence

from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from layermark.analysis.labels import TUNING, clipped
from layermark.analysis.result_set import ResultSet
from layermark.analysis.rows import distinct, fastest, grouped, timed
from layermark.analysis.table import Row
from layermark.report.captions import conditions, is_untuned, left_out, marks
from layermark.report.charts.frame import (
    draw_values,
    log_limits,
    log_ticks,
    marked,
    marker_keys,
    name_axes,
    panel_grid,
    set_ticks,
)
from layermark.report.charts.lines import most_panels
from layermark.report.item import FigureOptions, Plot
from layermark.report.numbers import Value, format_bytes, format_time, time_of
from layermark.report.picking import TIME_NUMBERS, gaps_in, mode_of, picked, single_layers
from layermark.report.style import FAINT, MOST_SERIES, OTHER, Look, plain_looks

_RING: Look = {"marker": "o", "markersize": 9, "markerfacecolor": "none", "color": "black"}


def draw(result_set: ResultSet, options: FigureOptions) -> Plot | None:
    cases = grouped(
        single_layers(result_set.rows), "results", "case", "contender", "device", "cache", "threads"
    )
    every = [own for own in cases.values() if len(distinct(timed(own), "implementation")) > 1]
    if not every:
        return None
    every.sort(key=lambda own: (-len(timed(own)), -_by_time(own)[0]["median_us"]))
    shown = every[: min(6, most_panels(options.width))]
    rows = [row for own in shown for row in own]
    commonest = Counter(name for own in shown for name in distinct(_by_time(own), "implementation"))
    winners = [_by_time(own)[0]["implementation"] for own in shown]
    looks = plain_looks(
        list(dict.fromkeys([*winners, *dict(commonest.most_common())]))[:MOST_SERIES]
    )
    keys = marker_keys({clipped(name, 44): look for name, look in looks.items()})
    if len(commonest) > len(looks):
        keys.append(Line2D([], [], linestyle="", marker=".", color=FAINT, label=OTHER))
    if "heuristic" in distinct(timed(rows), "algorithm"):
        keys.append(Line2D([], [], linestyle="", label="the heuristic's choice", **_RING))
    titles = [
        f"{row['label']}, n={row['n']}, {mode_of(row)}, on {result_set.setups.of(row, TUNING)}"
        for row, *_ in shown
    ]
    figure, panels = panel_grid(titles, options.width, keys, height=1.5)
    for panel, own in zip(panels, shown, strict=True):
        _draw(panel, _by_time(own), looks)
    name_axes(figure, "workspace", "time per call")
    gaps = gaps_in(rows)
    caption = (
        f"Time against workspace for each algorithm{f' of {titles[0]}' * (len(shown) == 1)}. "
        "The grey steps are the best time that a given workspace allows."
        + left_out(len(shown), len(every), "cases, those with the most algorithms")
        + f" Not drawn, having no time: {len(gaps)}." * bool(gaps)
        + marks([], hollow=any(map(is_untuned, rows)))
        + f" {conditions(result_set, rows)}"
    )
    columns = (*TIME_NUMBERS, *TUNING, "implementation", "workspace_bytes")
    return Plot("Algorithms and their workspace", caption, picked(rows, columns), figure)


def _by_time(rows: Sequence[Row]) -> list[Row]:
    return sorted(timed(rows), key=lambda row: row["median_us"])


def _draw(panel: Axes, rows: Sequence[Row], looks: Mapping[str, Look]) -> None:
    chosen = {row["implementation"] for row in rows if row["algorithm"] == "heuristic"}
    points: list[tuple[int, Value]] = []
    for (name,), row in fastest(rows, "implementation").items():
        size, time = row["workspace_bytes"] or 0, time_of(row)
        assert time
        look = marked(looks.get(name, {"color": FAINT, "marker": "."}), hollow=is_untuned(row))
        draw_values(panel, [size], [time], upright=True, elinewidth=0.6, **look)
        if name in chosen:
            panel.plot(size, time.centre, markeredgewidth=0.6, **_RING)
        points.append((size, time))
    powers = [size.bit_length() for size, _ in points if size] or [11]
    least, most = min(powers) - 1, max(powers) + 1
    sizes = sorted({size for size, _ in points} | {1 << most})
    best = [min(time.centre for size, time in points if size <= limit) for limit in sizes]
    panel.step(sizes, best, where="post", color=FAINT, linewidth=0.6, zorder=1)
    # Linear up to the least workspace, so that the axis has a zero.
    panel.set_xscale("symlog", base=2, linthresh=1 << least, linscale=(most - least) / 4)
    panel.set(xlim=(-0.2 * (1 << least), 1 << most), yscale="log")
    panel.set_ylim(log_limits((time for _, time in points), margin=0.12))
    ticks = [1 << power for power in (least, most - 1)]
    set_ticks(panel.xaxis, [0, *ticks[most - least < 3 :]], format_bytes)
    log_ticks(panel.yaxis, 5, format_time)
