"""What the commands share: arguments, progress lines and tables."""

import sys
from typing import Annotated, Any

import typer

from layermark.core.errors import BadInput
from layermark.core.values import shorten
from layermark.report.text_table import print_table
from layermark.workloads.sources import Dims, parse_dims

__all__ = ["All", "Axis", "Dim", "Sources", "axis", "dims_of", "listed", "print_table", "tell"]

_SOURCE = (
    "A config.json or hf:NAME, an ONNX model, a PyTorch model as FILE.py:FUNCTION, "
    "a cuDNN, MIOpen or oneDNN log, a table, a .dnnmark file, "
    'a suite such as resnet50, or a quoted layer: "softmax n=8 c=1000".'
)
Sources = Annotated[list[str], typer.Argument(metavar="SOURCE...", help=_SOURCE)]
Axis = list[str] | None
Inputs = Annotated[
    str | None,
    typer.Option(metavar="FILE.npz", help="An ONNX model's inputs, where shapes depend on them."),
]
Dim = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME=SIZE", help="Set a model's dimension, such as a length. Can repeat."
    ),
]

All = Annotated[bool, typer.Option("--all", help="List everything, however long the tables get.")]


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


def tell(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
