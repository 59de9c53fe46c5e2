"""A table with a layer in each row and our keys as columns, as a spreadsheet saves it."""

import csv
import io
import re
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import islice, zip_longest
from typing import NamedTuple, get_type_hints

from layermark.core.axes import Layout, Mode, Precision, parse_layout, parse_mode, parse_precision
from layermark.core.errors import BadInput, reported_at
from layermark.core.layer import Layer
from layermark.core.values import parse_key, shorten, suggestion, whole
from layermark.layers import KINDS, layer_type
from layermark.workloads.readers.base import Evidence, Reader, Source
from layermark.workloads.source_layer import SourceLayer, make_source_layer, stating
from layermark.workloads.workload import Workload

_OWN = ("type", "name", "count", "propagation", "mode", "precision", "layout")
_SYNONYMS = {"batch_size": "n", "batch": "n", "layer_type": "type", "modes": "mode"}
_REMARKS = re.compile(r"#.*|notes?|comments?|remarks?|description")
_BLANK = ("", "-", "\N{EN DASH}", "\N{EM DASH}", "n/a", "na", "nan", "null")
_MOST_TITLE_ROWS = 100
_BARE_KINDS = {kind.replace("_", "") for kind in KINDS}

Rows = dict[int, list[str]]  # by the line on which each begins


class Header(NamedTuple):
    delimiter: str
    line: int
    keys: list[str]


def find_header(text: str) -> Header | None:
    for delimiter in ",;\t|":
        lines = islice(io.StringIO(text, newline=""), _MOST_TITLE_ROWS)
        rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        with suppress(csv.Error):
            for cells in filter(_is_header, rows):
                # A Markdown table with a column `type` may as well hold benchdnn's problems.
                if delimiter != "|" or "c" in _as_keys(cells):
                    return Header(delimiter, rows.line_num, _as_keys(cells))
    return None


def read_table(text: str, workload: Workload) -> None:
    if not (header := find_header(text)):
        raise BadInput("has no header with a column `type`", workload.at(1))
    for own, rows in _tables(text, header, workload):
        with reported_at(workload.at(own.line)):
            _check_columns(own.keys)
        width = max(len(own.keys), min(map(len, rows.values()), default=0))
        for line, cells in rows.items():
            with reported_at(workload.at(line)):
                if len(cells) > width:
                    raise BadInput(
                        "this row has more cells than the header: quote any with a comma"
                    )
                if keys := _filled(own, cells):
                    _refuse_nan(keys, dict(zip(own.keys, cells, strict=False)))
                    workload.items.append(_item(keys, own.delimiter, workload))


def _tables(text: str, header: Header, workload: Workload) -> list[tuple[Header, Rows]]:
    """A sheet may hold one below the other."""
    lines = islice(io.StringIO(text, newline=""), header.line, None)
    reader = csv.reader(lines, delimiter=header.delimiter, skipinitialspace=True, strict=True)
    tables: list[tuple[Header, Rows]] = [(header, {})]
    line, total = header.line + 1, 0
    try:
        for cells in reader:
            if _is_header(cells):
                tables.append((Header(header.delimiter, line, _as_keys(cells)), {}))
            elif any(cells) and not _is_comment(cells) and not _is_rule(cells):
                tables[-1][1][line] = cells
                workload.refuse_too_many(total := total + 1)
            line = header.line + reader.line_num + 1
    except csv.Error as error:
        raise BadInput(f"a quote does not end with its cell: {error}", workload.at(line)) from None
    return tables


def _is_header(cells: list[str]) -> bool:
    if len(cells) < 2 or "type" not in "".join(cells).lower():
        return False
    keys = _as_keys(cells)
    others = [cell for cell, key in zip(cells, keys, strict=True) if key != "pad"]  # a type too
    return "type" in keys and not _has_kind(others) and ("c" in keys or not _is_comment(others))


def _is_comment(cells: list[str]) -> bool:
    """Not a row whose first cell is a name such as #1, with the type after it."""
    is_off = _has_kind([cells[0][1:]])
    return cells[0].startswith("#") and (is_off or not _has_kind(cells[1:]))


def _is_rule(cells: list[str]) -> bool:
    """The row of dashes under a Markdown table's header, or the fence that ends a block of code."""
    return not "".join(cells).strip(" :-`")


def _has_kind(cells: list[str]) -> bool:
    return any(re.sub(r"[\s_-]", "", cell.lower()) in _BARE_KINDS for cell in cells)


def _as_keys(cells: list[str]) -> list[str]:
    keys = (re.sub(r"[\s-]+", "_", cell.strip().lstrip("\ufeff").lower()) for cell in cells)
    return [_SYNONYMS.get(key, key) for key in keys]


def _check_columns(keys: list[str]) -> None:
    """An unknown column is refused, since it may be a stride under another name."""
    valid = dict.fromkeys([*_OWN, *(key for kind in KINDS for key in layer_type(kind).spellings())])
    for at, key in enumerate(keys):
        if not key or _REMARKS.fullmatch(key):
            continue
        if key not in valid:
            near = suggestion(key, valid)
            hint = near if near.endswith("?") else "to have a column passed over, start it with #"
            raise BadInput(f"no layer has the key {shorten(key)}; {hint}")
        if key in keys[:at]:
            raise BadInput(f"the column {shorten(key)} is given twice")


def _filled(header: Header, cells: list[str]) -> dict[str, str]:
    keys = {}
    for at, (key, cell) in enumerate(zip_longest(header.keys, map(str.strip, cells), fillvalue="")):
        is_index = at == 0 and not key  # as pandas writes one
        if cell.lower() in _BLANK or is_index or _REMARKS.fullmatch(key):
            continue
        if not key:
            raise BadInput(f"{shorten(cell)} is in column {at + 1}, which has no heading")
        keys[key] = cell
    return keys


def _refuse_nan(filled: dict[str, str], cells: dict[str, str]) -> None:
    """NaN marks an empty cell, but for a real number of the layer it may be a failed formula."""
    for key in sorted(_fractional(layer_type(filled["type"]))) if "type" in filled else ():
        if cells.get(key, "").strip().lower() == "nan":
            raise BadInput(f"{key} is NaN: write a number, or leave the cell empty for the default")


def _item(cells: dict[str, str], delimiter: str, workload: Workload) -> SourceLayer:
    if "type" not in cells:
        raise BadInput("this row has no type")
    kind = layer_type(cells.pop("type"))
    name = cells.pop("name", workload.next_name(kind.kind))
    modes = re.split(r"\s*[,;+]\s*", cells.pop("mode")) if "mode" in cells else []
    precision, layout = cells.pop("precision", None), cells.pop("layout", None)
    keys = {key: _number(cell, key in _fractional(kind), delimiter) for key, cell in cells.items()}
    count = parse_key("count", keys.pop("count", "1"), whole(1))
    item = make_source_layer(kind, keys | {"name": name}, workload.at(), source=workload.name)
    return stating(
        replace(item, count=count),
        [Mode(parse_key("mode", mode.replace(" ", "_"), parse_mode)) for mode in modes],
        Precision(parse_key("precision", precision, parse_precision)) if precision else None,
        Layout(parse_key("layout", layout, parse_layout)) if layout else None,
    )


@cache
def _fractional(kind: type[Layer]) -> set[str]:
    return {key for key, hint in get_type_hints(kind).items() if hint in (float, float | None)}


def _number(cell: str, is_fractional: bool, delimiter: str) -> str:
    """Without the marks of a locale, where they can mean only one thing."""
    if is_fractional:
        return cell.replace(",", ".") if delimiter != "," or cell.startswith("0,") else cell
    grouped = re.fullmatch(r"[1-9]\d{0,2}([,.'\s])\d{3}(?:\1\d{3})*", cell)
    if not grouped:
        return re.sub(r"(?<=\d),0{1,2}$", "", cell)
    could_be_decimal = grouped[1] == "." or (grouped[1] == "," and delimiter != ",")
    if could_be_decimal and re.fullmatch(r"\d+.000", cell):
        raise BadInput(f"{shorten(cell)} could be {cell[:-4]} or {cell[:-4]}000; write one of them")
    return re.sub(r"\D", "", cell)


def _read(source: Source) -> list[Workload]:
    read_table(source.text(), workload := source.new_workload())
    return [workload]


READER = Reader(
    "a table with a column `type`",
    _read,
    knows_content=lambda source: bool(find_header(source.sample)),
    evidence=Evidence.HEADER,
)
