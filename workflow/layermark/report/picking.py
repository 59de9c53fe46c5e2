"""Which of many rows a figure or table shows, and what it calls them."""

from collections.abc import Callable, Iterable, Sequence

from layermark.analysis.rows import distinct, grouped
from layermark.analysis.table import Row
from layermark.core.axes import Mode
from layermark.report.charts.dots import MOST_ROWS, Dot, fits_a_page
from layermark.report.style import Look, backend_looks

TIME_NUMBERS = (
    *("label", "setup", "mode", "n", "status"),
    *("median_us", "ci_low_us", "ci_high_us", "flags", "case"),
)


def picked(rows: Iterable[Row], columns: Sequence[str]) -> list[Row]:
    return [{column: row[column] for column in columns} for row in rows]


def _ok(rows: Iterable[Row]) -> list[Row]:
    return [row for row in rows if row["status"] == "ok"]


def single_layers(rows: Sequence[Row]) -> list[Row]:
    """Whole networks have a figure of their own."""
    return [row for row in rows if row["layer"] != "network"]


def at_largest_batch(rows: Sequence[Row]) -> list[Row]:
    """Each layer's largest at which it has a time."""
    groups = grouped(rows, "label").items()
    largest = {label: max(distinct(_ok(own) or own, "n")) for (label,), own in groups}
    return [row for row in rows if row["n"] == largest[row["label"]]]


def slowest(rows: Sequence[Row], most: int, *columns: str) -> list[Row]:
    """The rows of the `most` slowest groups, in their order."""
    groups = list(grouped(rows, *columns).values())
    by_time = sorted(groups, key=lambda own: -max(distinct(_ok(own), "median_us"), default=0))
    kept = set(map(id, by_time[:most]))
    return [row for own in groups if id(own) in kept for row in own]


def slowest_that_fit(
    rows: Sequence[Row], dots: Callable[[Sequence[Row]], Sequence[Dot]], width: float, *columns: str
) -> list[Row]:
    for most in range(MOST_ROWS, 0, -1):
        rows = slowest(rows, most, *columns)
        if fits_a_page(dots(rows), width):
            break
    return list(rows)


def setup_looks(rows: Sequence[Row], most: int) -> dict[str, Look]:
    """Every contender is shown before any has a second setup. One without times comes last."""
    ranks: dict[str, int] = {}
    for setups in grouped([*_ok(rows), *rows], "contender").values():
        ranks |= {setup: rank for rank, setup in enumerate(distinct(setups, "setup"))}
    chosen = sorted(distinct([*_ok(rows), *rows], "setup"), key=ranks.__getitem__)[:most]
    return backend_looks({row["setup"]: row["backend"] for row in rows if row["setup"] in chosen})


def in_mode_order(rows: Iterable[Row]) -> list[Row]:
    order = {mode.value: position for position, mode in enumerate(Mode)}
    return sorted(rows, key=lambda row: order.get(row["mode"], len(order)))


def mode_of(row: Row) -> str:
    return str(row["mode"]).replace("_", " ")


def gaps_in(rows: Iterable[Row]) -> list[str]:
    return [row["status"] for row in rows if not row["median_us"]]
