"""Tables that fit a terminal's width, and keep the part of each name that tells layers apart."""

import os
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import Literal, TextIO

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Column, Table

from layermark.analysis.labels import clipped
from layermark.analysis.sheets import printable

_NAME_HEADERS = ("name", "layer")
_UNLIMITED = 1000
_GAP = 2
_LEAST_WIDTH = 8
_COMFORTABLE_WIDTH = 24  # of a column of text; optional columns go before one gets narrower
# A word of a name, with the separator before it and any index after it, as in `/layer.3`.
_WORD = re.compile(r"[/. ]*[^/. ]+(?:\.\d+)*|[/. ]+")
_MOST_WORDS_DROPPED = 50


def console_for(file: TextIO | None = None) -> Console:
    """Users' names are text, not markup. A pipe has no width, unless COLUMNS gives one."""
    console = Console(file=file, markup=False, emoji=False, highlight=False)
    if not (console.file.isatty() or "COLUMNS" in os.environ):
        console.width = _UNLIMITED
    return console


def print_table(
    headers: Sequence[str],
    rows: Iterable[Sequence[object]],
    numeric: Collection[int],
    optional: Sequence[str] = (),
    file: TextIO | None = None,
) -> None:
    """Where room is short, the `optional` columns go in that order, names shrink, and text wraps.

    `numeric` has the positions of the columns of numbers, which are never cut.
    """
    console = console_for(file)
    texts = [["" if cell is None else printable(str(cell)) for cell in row] for row in rows]
    cells = {at: [row[at] for row in texts] for at in range(len(headers))}
    widths = {at: max(map(cell_len, [headers[at], *own])) for at, own in cells.items()}

    whole = {*numeric, *(at for at in cells if headers[at] in optional)}

    def needed(text_width: int) -> int:
        inner = sum(w if at in whole else min(w, text_width) for at, w in widths.items())
        return inner + _GAP * (len(widths) - 1)

    for header in optional:
        if header in headers and needed(_COMFORTABLE_WIDTH) > console.width:
            del widths[headers.index(header)]
    tries = range(min(max(widths.values()), console.width), _LEAST_WIDTH, -1)
    limit = next((width for width in tries if needed(width) <= console.width), _LEAST_WIDTH)
    columns = []
    for at, width in widths.items():
        most = width if at in whole else limit
        if width > most and headers[at] in _NAME_HEADERS:
            cells[at] = told_apart(cells[at], most)
        side: Literal["left", "right"] = "right" if at in numeric else "left"
        columns.append(Column(headers[at], justify=side, overflow="fold", max_width=most))
    table = Table(
        *columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True
    )
    for row in zip(*(cells[at] for at in widths), strict=True):
        table.add_row(*row)
    console.print(table)


def told_apart(names: Sequence[str], width: int) -> list[str]:
    """Shorten names to `width` by leaving out the words that most of them share.

    `/encoder/layer.3/attention/query/MatMul` may become `…/layer.3…/query…`. Different names stay
    different: one that cannot be shortened so is left whole, for the table to wrap.
    """
    words = {name: _WORD.findall(name) for name in names}
    every = (word for own in words.values() for word in dict.fromkeys(own))
    uses = Counter(word for word in every if not word.startswith(" +"))  # which counts namesakes
    shown = {name: name for name in words}
    for common, count in uses.most_common(_MOST_WORDS_DROPPED):
        shorter = {
            name: ["…" if word == common else word for word in own]
            for name, own in words.items()
            if count > 1 and len(shown[name]) > width
        }
        tried = shown | {name: re.sub("…+", "…", "".join(own)) for name, own in shorter.items()}
        if len(set(tried.values())) == len(shown):
            words, shown = words | shorter, tried
    cut = {name: clipped(text, width) for name, text in shown.items()}
    twins = Counter(cut.values())
    return [cut[name] if twins[cut[name]] == 1 else shown[name] for name in names]
