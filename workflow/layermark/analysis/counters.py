"""Hardware counters of a call, from those of its kernel launches."""

from collections.abc import Sequence

from layermark.analysis.result_set import RUN, ResultSet
from layermark.analysis.rows import grouped, key_of
from layermark.analysis.table import Row, rounded
from layermark.measure.counters_ncu import METRICS

_JOIN = (*RUN, "implementation")


def with_counters(result_set: ResultSet) -> list[Row]:
    """The timed rows that were profiled. Each launch counts by its duration."""
    launches = grouped((row for row in result_set.counters if row["duration_us"]), *_JOIN)
    rates = [name for name in METRICS if not name.endswith(("_bytes", "_us"))]
    return [
        row | {name: _mean(own, name) for name in rates}
        for row in result_set.rows
        if row["median_us"] and (own := launches.get(key_of(row, *_JOIN)))
    ]


def _mean(launches: Sequence[Row], column: str) -> float | None:
    known = [(row[column], row["duration_us"]) for row in launches if row[column] is not None]
    total = sum(duration for _, duration in known)
    return rounded(sum(value * duration for value, duration in known) / total, 4) if total else None
