"""layermark show"""

from pathlib import Path
from typing import Annotated

import typer

from layermark.analysis.result_set import ResultSet
from layermark.cli._terminal import All
from layermark.report.terminal import Summary

_RESULTS = "A results folder, or a table from `bench --csv`."


def show(
    results: Annotated[Path, typer.Argument(metavar="RESULTS", help=_RESULTS)],
    show_all: All = False,
) -> None:
    """Summarise stored results: whether they can be trusted, and where the time goes."""
    summary = Summary(ResultSet.read([results]))
    if (page := results / "report.html").exists():
        where = f"See {page} for figures and every row."
    else:
        where = "`layermark report` draws figures from these results, and `--all` lists every row."
    if show_all:
        summary.print(None)
    else:
        summary.print(closing=[where])
