"""The pairs of a contrast, as rows for a figure."""

from collections.abc import Iterable

from layermark.analysis.comparison import speedup_columns
from layermark.analysis.contrasts import Contrast
from layermark.analysis.table import Row
from layermark.report.captions import is_untuned
from layermark.report.numbers import Value

RATIO_NUMBERS = (
    *("label", "setup", "mode", "n", "status", "speedup", "speedup_low", "speedup_high"),
    *("reference_us", "median_us", "case"),
)


def rows_of(contrast: Contrast, setup: str) -> list[Row]:
    """`status` is that of the side that has no time, if one has none."""
    return [
        pair.row
        | {"setup": setup, "pair": pair, "status": pair.gap or "ok"}
        | {"reference_us": pair.old and pair.old["median_us"]}
        | {"median_us": pair.new and pair.new["median_us"]}
        for pair in contrast.pairs
    ]


def with_speedups(rows: Iterable[Row]) -> list[Row]:
    return [row | speedup_columns(row["pair"].speedup) for row in rows]


def speedup_of(row: Row) -> Value | None:
    return (
        Value(row["speedup"], row["speedup_low"], row["speedup_high"]) if row["speedup"] else None
    )


def is_hollow(row: Row) -> bool:
    return any(map(is_untuned, row["pair"]))


def both_sides(rows: Iterable[Row]) -> list[Row]:
    return [side for row in rows for side in row["pair"] if side]
