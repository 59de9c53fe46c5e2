"""What the commands share: arguments, progress lines and tables."""

import sys
from collections.abc import Iterable, Sequence
from typing import Annotated, Any

import typer
from rich import box
from rich.console import Console
from rich.table import Column, Table

from layermark.core.errors import BadInput
from layermark.core.values import shorten
from layermark.workloads.sources import Dims, parse_dims

_SOURCE = (
    "An ONNX model, a MIOpen or oneDNN log, a table, a .dnnmark file, a suite such as resnet50, "
    'or a quoted layer: "softmax n=8 c=1000".'
)
Sources = Annotated[list[str], typer.Argument(metavar="SOURCE...", help=_SOURCE)]
Axis = list[str] | None
Dim = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME=SIZE", help="A dimension of an ONNX model or a suite. Can repeat."),
]


def axis(text: str) -> Any:
    return typer.Option(help=text, rich_help_panel="Axes: repeat a flag, or separate with commas")


def listed(**flags: Axis) -> dict[str, list[str]]:
    return {name: ",".join(texts).split(",") for name, texts in flags.items() if texts}


def dims_of(flags: Dim) -> Dims:
    pairs = [pair.rpartition("=") for pair in listed(dim=flags).get("dim", [])]
    for name, _, size in pairs:
        if not name:
            raise BadInput(f"--dim takes NAME=SIZE, not {shorten(size)}")
    return parse_dims({name: size for name, _, size in pairs})


def first_of(names: Sequence[str]) -> str:
    """A network can have dozens of names for one layer."""
    return names[0] + (f" +{len(names) - 1}" if len(names) > 1 else "")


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
