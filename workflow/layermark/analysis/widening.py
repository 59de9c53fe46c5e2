"""The rows that stand in for those of a model's layers that lack the model's precision."""

from collections import Counter
from collections.abc import Iterator, Sequence

from layermark.analysis.rows import key_of
from layermark.analysis.table import RUN_COLUMNS, Row
from layermark.core.axes import Layout, Mode, Precision
from layermark.core.case import Case
from layermark.core.errors import BadInput
from layermark.layers import parse_layer


def wider_cases(row: Row) -> Iterator[str]:
    """For an unsupported row, the ids of its case in each wider precision, the nearest first."""
    if row["status"] != "unsupported":
        return
    try:
        axes = Mode(row["mode"]), Precision(row["precision"]), Layout(row["layout"])
        case = Case(parse_layer(row["params"]), *axes)
    except (BadInput, ValueError):  # a row of another release
        return
    while wider := case.widened():
        yield (case := wider).id


def with_stand_ins(rows: Sequence[Row]) -> tuple[list[Row], list[str]]:
    """For a race: the rows less those that a wider one replaces, and sentences that say so."""
    runs = {key_of(row, *RUN_COLUMNS): row for row in rows if "widened" in row["flags"]}
    kept, replaced = [], Counter[tuple[str, str, str]]()
    for row in rows:
        found = (runs.get(key_of(row | {"case": case}, *RUN_COLUMNS)) for case in wider_cases(row))
        if wider := next(filter(None, found), None):
            replaced[row["contender"], row["precision"], wider["precision"]] += 1
        else:
            kept.append(row)
    return kept, [
        f"{contender} lacks {lacked} for {count:,} of its cases, and runs them in {wider}."
        for (contender, lacked, wider), count in replaced.items()
    ]
