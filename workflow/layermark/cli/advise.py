"""layermark advise"""

import sys
from typing import Annotated, Any

import typer

from layermark.analysis.advice import MAX_ERROR
from layermark.analysis.folder import ADVICE_COLUMNS
from layermark.analysis.speedup import TOLERANCE
from layermark.analysis.table import to_csv
from layermark.cli import _flags as flags
from layermark.cli._terminal import Dim, Inputs, dims_of, listed, tell
from layermark.core.values import spell
from layermark.pipeline.advise.advisor import MAX_TIME, advise_on, limits_of
from layermark.pipeline.direct import BenchRequest
from layermark.report.whole_model import print_advice

_MODEL = (
    "An ONNX model, a .pt2 file, or FILE.py:FUNCTION for PyTorch. "
    "For any other source, the gains are only predicted."
)
_TOLERANCE, _MAX_ERROR, _MAX_TIME = map(spell, (TOLERANCE, MAX_ERROR, MAX_TIME))


def _one(text: str) -> Any:
    return typer.Option(help=text, rich_help_panel="How the model runs today")


def advise(
    model: Annotated[str, typer.Argument(metavar="MODEL", help=_MODEL)],
    dim: Dim = None,
    inputs: Inputs = None,
    device: Annotated[str, _one("cpu, gpu or gpu:N; a GPU if the runtime finds one.")] = "",
    threads: Annotated[str, _one("On the CPU; all cores by default.")] = "",
    batch_size: Annotated[str, _one("If the model leaves it open; 1 by default.")] = "",
    backend: Annotated[str, _one("For the layers of a source that is no PyTorch model.")] = "",
    tolerance: flags.Tolerance = _TOLERANCE,
    max_error: Annotated[
        str, typer.Option(metavar="PERCENT", help="Recommend nothing that moves the outputs more.")
    ] = _MAX_ERROR,
    max_time: Annotated[
        str, typer.Option(metavar="SECONDS", help="Stop measuring after this long.")
    ] = _MAX_TIME,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print a row for each change.")] = False,
) -> None:
    """Find the changes that make a model faster, and prove them on the whole model."""
    given = {"device": device, "threads": threads, "batch_size": batch_size}
    axes = listed(**{name: [text] for name, text in given.items() if text})
    axes["backend"] = [backend] if backend else []
    limits = limits_of(tolerance, max_error, max_time)
    request = BenchRequest([model], axes, dims=dims_of(dim), inputs=inputs)
    found = advise_on(request.entries, *limits, tell)
    for advice in found:
        print_advice(advice, sys.stderr if as_csv else None)
    if request.note:
        tell(request.note)
    if as_csv:
        print(to_csv((row for advice in found for row in advice.rows), ADVICE_COLUMNS), end="")
