"""Each case's rate against its arithmetic intensity, under the ceilings of its device."""

from collections.abc import Mapping, Sequence
from itertools import cycle

from matplotlib.axes import Axes

from layermark.analysis.labels import TUNING
from layermark.analysis.result_set import ResultSet
from layermark.analysis.roofline import MEMORY, Roof, Roofs
from layermark.analysis.rows import distinct, grouped, timed
from layermark.analysis.table import Row
from layermark.report.captions import conditions, is_untuned, left_out, marks, roof_remarks
from layermark.report.charts.frame import (
    log_limits,
    log_ticks,
    marked,
    marker_keys,
    name_axes,
    panel_grid,
)
from layermark.report.item import FigureOptions, Plot
from layermark.report.numbers import Value, plain
from layermark.report.picking import TIME_NUMBERS, picked, single_layers
from layermark.report.style import INK, Look, kind_looks, shown_kind

_MOST_PANELS = 6
_RATES = (
    *("layer", "flops_per_byte", "tflops", "roof_tflops", "roof_gb_per_s", "share_of_roof"),
    *("roof_level", "above_roof_because"),
)
_CACHE_DASHES = ("--", "-.", ":")  # from the slowest cache to the fastest


def draw(result_set: ResultSet, options: FigureOptions) -> Plot | None:
    roofs = Roofs(result_set)
    every = [
        row
        | {"flops_per_byte": row["flops"] / row["bytes"], "share_of_roof": roofs.share_of(row)}
        | {"roof_tflops": roof.tflops, "roof_gb_per_s": roof.gb_per_s, "roof": roof}
        | {"roof_level": roof.level, "above_roof_because": roofs.why_above(row)}
        | {"memory_roof": roofs.over(row | {"cache": "cold"})}
        | {"panel": result_set.setups.of(row, ("layout", "cache", *TUNING))}
        for row in timed(single_layers(list(result_set.runs.values())))
        if row["flops"] and row["tflops"] and (roof := roofs.over(row))
    ]
    if not every:
        return None
    groups = grouped(every, "panel", "memory_roof")
    shown = list(map(_coldest, groups.values()))[: _MOST_PANELS if options.is_wide else 3]
    rows = [row for own in shown for row in own]
    looks = kind_looks(distinct(rows, "layer"))
    titles = [own[0]["panel"] for own in shown]
    figure, panels = panel_grid(titles, options.width, marker_keys(looks), height=2.0)
    unit, scale = ("TFLOP/s", 1) if max(distinct(rows, "roof_tflops")) >= 10 else ("GFLOP/s", 1000)
    for panel, own in zip(panels, shown, strict=True):
        _draw(panel, own, looks, rows)
        log_ticks(panel.yaxis, 6, lambda tflops: plain(scale * tflops))
        slopes = [f"{roof.level} {plain(roof.gb_per_s)} GB/s" for roof in reversed(_roofs(own))]
        text = "\n".join([f"{plain(scale * own[0]['roof_tflops'])} {unit}", *slopes])
        corner: Look = {"transform": panel.transAxes, "ha": "right", "va": "bottom"}
        panel.text(0.98, 0.03, text, color=INK, **corner)
    name_axes(figure, "arithmetic intensity (FLOP/byte)", unit)
    caption = (
        "Roofline. Each roof is measured: the best rate of a large matrix product, of a copy, or "
        "of any layer on the same device. FLOPs are the direct algorithm's and bytes the least "
        "possible, both computed."
        + " The solid slope is the memory's. Hot data has its cache's broken slope."
        * (distinct(rows, "roof_level") != [MEMORY])
        + " Layers without arithmetic are left out."
        + roof_remarks(roofs, rows)
        + left_out(len(shown), len(groups), "setups")
        + marks([], hollow=any(map(is_untuned, rows)))
        + f" {conditions(result_set, rows)}"
    )
    return Plot("Roofline", caption, picked(rows, (*TIME_NUMBERS, *_RATES)), figure)


def _coldest(rows: Sequence[Row]) -> list[Row]:
    """Of a case that was timed both hot and cold, only the cold time is drawn."""
    cold = {row["case"] for row in rows if row["cache"] == "cold"}
    return [row for row in rows if row["cache"] == "cold" or row["case"] not in cold]


def _roofs(rows: Sequence[Row]) -> list[Roof]:
    """The memory's roof, and then those of the caches that hold any of the rows."""
    return sorted({rows[0]["memory_roof"], *distinct(rows, "roof")}, key=lambda roof: roof.gb_per_s)


def _draw(
    panel: Axes, rows: Sequence[Row], looks: Mapping[str, Look], every: Sequence[Row]
) -> None:
    """All the panels have the limits that `every` row needs."""
    roofs: list[Roof] = [*distinct(every, "roof"), *distinct(every, "memory_roof")]
    intensities = [
        *distinct(every, "flops_per_byte"),
        *(k * r.ridge for r in roofs for k in (0.2, 5)),
    ]
    rates = [*distinct(every, "tflops"), *(k * r.tflops for r in roofs for k in (0.2, 2.5))]
    left, right = log_limits(map(Value, intensities), margin=0.04)
    panel.set(xscale="log", yscale="log", xlim=(left, right), ylim=log_limits(map(Value, rates)))
    log_ticks(panel.xaxis, 5, plain)

    memory, *caches = _roofs(rows)
    heights = [memory.tflops * left / memory.ridge, memory.tflops, memory.tflops]
    panel.plot([left, memory.ridge, right], heights, color=INK, zorder=3)
    for roof, dashes in zip(caches, cycle(_CACHE_DASHES)):
        heights = [roof.tflops * left / roof.ridge, roof.tflops, roof.tflops]
        line: Look = {"color": INK, "linestyle": dashes, "linewidth": 0.7, "zorder": 3}
        panel.plot([left, roof.ridge, memory.ridge], heights, **line)
    size = 4 if len(rows) < 100 else 2.5
    for (kind, hollow), own in grouped(
        (row | {"kind": shown_kind(row["layer"]), "hollow": is_untuned(row)} for row in rows),
        *("kind", "hollow"),
    ).items():
        x, y = ([row[column] for row in own] for column in ("flops_per_byte", "tflops"))
        look = marked(looks[kind], hollow=hollow)
        panel.plot(x, y, linestyle="", markersize=size, markeredgewidth=0.6, alpha=0.85, **look)
