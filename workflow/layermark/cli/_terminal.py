"""What the commands share: the SOURCE argument, progress lines and tables."""

import sys
from collections.abc import Iterable, Sequence
from typing import Annotated

import typer
from rich import box
from rich.console import Console
from rich.table import Column, Table

Sources = Annotated[
    list[str],
    typer.Argument(metavar="SOURCE...", help='A .dnnmark file, or a layer: "softmax n=8 c=1000".'),
]


def tell(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]], numeric: range) -> None:
    columns = [
        Column(header, justify="right" if position in numeric else "left", overflow="fold")
        for position, header in enumerate(headers)
    ]
    table = Table(
        *columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True
    )
    for row in rows:
        table.add_row(*("" if cell is None else str(cell) for cell in row))
    # Users' names are text, not markup; and a pipe has no width to wrap at.
    width = None if sys.stdout.isatty() else 1000
    Console(markup=False, emoji=False, highlight=False, width=width).print(table)
