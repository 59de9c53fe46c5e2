"""CSV that is safe to open in a spreadsheet, and that still loads once one has saved it."""

import csv
import io
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from itertools import islice
from typing import Any

from layermark.core.errors import BadInput, Place, reported_at
from layermark.core.values import parse_key, shorten, spell, switch

Row = dict[str, Any]
Columns = Mapping[str, type]

# A spreadsheet would take these for a formula, also after a semicolon if it splits cells there.
# An apostrophe in front keeps them text.
_FORMULA = re.compile(r"(^|;)('*[=+\-@])")
_GUARDED = re.compile(r"(^|;)'('*[=+\-@])")
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d{1,3})?|inf", re.IGNORECASE)
_GROUPED = re.compile(r"[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
_MOST_TITLE_ROWS = 20


def printable(text: str) -> str:
    """Replace control characters by their escapes: they would steer a terminal or break an SVG."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def write_sheet(rows: Iterable[Mapping[Any, Any]], columns: Iterable[str]) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(columns), extrasaction="ignore", lineterminator="\n")
    writer.writeheader()
    writer.writerows({name: _as_text(value) for name, value in row.items()} for row in rows)
    return text.getvalue()


def _as_text(value: Any) -> Any:
    if isinstance(value, bool):
        return spell(value)
    return _FORMULA.sub(r"\1'\2", value) if isinstance(value, str) and value else value


def read_sheet(
    text: str,
    source: str,
    columns: Columns,
    required: Sequence[str],
    checked: Callable[[Row], Row] = lambda row: row,
) -> list[Row]:
    """An empty number is None, an absent column is empty, and an unknown one stays text."""
    csv.field_size_limit(max(len(text), csv.field_size_limit()))  # a row can have many names
    delimiter, header, first = _header(text, source, required)
    blank: Row = {name: "" if kind is str else None for name, kind in columns.items()}
    blank |= {name: "" for name in header if name and name not in columns}
    rows = []
    for place, cells in islice(_records(text, source, delimiter), first, None):
        if set(names := _names(cells)).issuperset(required):
            header = names  # of a table that was appended, whose layers may have other keys
        elif any(cells):
            with reported_at(place):
                if any(cells[len(header) :]) or len(cells) < len(header):
                    raise BadInput(f"has {len(cells)} cells, but the header has {len(header)}")
                values = {
                    name: _value(name, cell, columns.get(name, str), delimiter)
                    for name, cell in zip(header, cells, strict=False)
                    if name and cell
                }
                rows.append(checked(blank | values))
    return rows


def _records(text: str, source: str, delimiter: str) -> Iterator[tuple[Place, list[str]]]:
    lines = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in lines:
            yield Place(source, lines.line_num), [cell.strip() for cell in cells]
    except csv.Error as error:
        raise BadInput(f"is not CSV: {error}", Place(source, lines.line_num)) from None


def _header(text: str, source: str, required: Sequence[str]) -> tuple[str, list[str], int]:
    """The delimiter, the columns, and how many records come before the first row."""
    for delimiter in ",;\t":
        records = islice(_records(text, source, delimiter), _MOST_TITLE_ROWS)
        for position, (place, cells) in enumerate(records, 1):
            if required[0] not in (names := _names(cells)):
                continue
            if lacking := [name for name in required if name not in names]:
                raise BadInput(f"lacks the column {', '.join(lacking)}", place)
            if twice := [name for name in filter(None, names) if names.count(name) > 1]:
                raise BadInput(f"has the column {shorten(twice[0])} twice", place)
            return delimiter, names, position
    problem = f"is not a table of Layermark's: it has no column `{required[0]}`"
    raise BadInput(problem, Place(source, 1))


def _names(cells: list[str]) -> list[str]:
    return [cell.lower() for cell in cells]


def _value(name: str, cell: str, kind: type, delimiter: str) -> Any:
    if kind is str:
        return printable(_GUARDED.sub(r"\1\2", cell) if "'" in cell else cell)
    if kind is bool:
        return parse_key(name, cell, switch)
    number = parse_key(name, cell, lambda text: _number(text, delimiter))
    if kind is float:
        return float(number)
    if not math.isfinite(number) or number != int(number):
        raise BadInput(f"{name}: {shorten(cell)} is not a whole number")
    return int(number)


def _number(cell: str, delimiter: str) -> Decimal:
    """Only where commas part the cells can a comma in a number group its thousands."""
    digits = cell.replace(",", "" if delimiter == "," and _GROUPED.fullmatch(cell) else ".")
    if not _NUMBER.fullmatch(digits):
        raise BadInput(f"{shorten(cell)} is not a plain number; give the column the format General")
    return Decimal(digits)
