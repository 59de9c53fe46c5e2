"""Picking and grouping rows."""

import math
from collections.abc import Iterable
from typing import Any

from layermark.analysis.table import Row

Key = tuple[Any, ...]


def key_of(row: Row, *columns: str) -> Key:
    return tuple(map(row.__getitem__, columns))


def grouped(rows: Iterable[Row], *columns: str) -> dict[Key, list[Row]]:
    groups: dict[Key, list[Row]] = {}
    for row in rows:
        groups.setdefault(key_of(row, *columns), []).append(row)
    return groups


def distinct(rows: Iterable[Row], column: str) -> list[Any]:
    return list(dict.fromkeys(row[column] for row in rows))


def timed(rows: Iterable[Row]) -> list[Row]:
    return [row for row in rows if row["median_us"]]


def fastest(rows: Iterable[Row], *columns: str) -> dict[Key, Row]:
    """Of each group. A row without a time only where the group has no other."""
    return {
        key: min(group, key=lambda row: row["median_us"] or math.inf)
        for key, group in grouped(rows, *columns).items()
    }


def with_kernel(row: Row) -> Row:
    """A row of `algorithm: all`, as if its kernel had been asked for by name."""
    is_listed = row["algorithm"] == "all" and row.get("implementation")
    return row | {"algorithm": row["implementation"].lower()} if is_listed else row
