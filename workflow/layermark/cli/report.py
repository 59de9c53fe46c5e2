"""layermark report"""

from pathlib import Path
from typing import Annotated

import typer

from layermark.analysis.result_set import ResultSet
from layermark.cli._terminal import tell
from layermark.core.errors import writing_to
from layermark.store import locks


def report(
    results: Annotated[
        list[Path],
        typer.Argument(metavar="RESULTS...", help="Results folders. Speed-ups are over the first."),
    ],
    out: Annotated[Path, typer.Option(help="Where report.html and figures/ go.")] = Path("report"),
) -> None:
    """Draw figures and a page from results folders. Measures nothing."""
    from layermark.report.build import build_report  # no other command needs matplotlib

    result_set = ResultSet.read(results)
    with (
        locks.host(alone=False, on_wait=lambda: tell("waiting for a measurement")),
        writing_to(out),
    ):
        build_report(result_set, out)
    print(f"See {out / 'report.html'} and {out / 'figures'}/")
