"""layermark compare"""

from pathlib import Path
from typing import Annotated

import typer

from layermark.analysis.comparison import COMPARISON_COLUMNS, Comparison
from layermark.analysis.folder import Results
from layermark.analysis.gate import Gate
from layermark.analysis.race import Race
from layermark.analysis.speedup import TOLERANCE, parse_tolerance
from layermark.analysis.table import to_csv
from layermark.cli import _flags as flags
from layermark.cli._terminal import tell
from layermark.cli._verdicts import end_by_gate, print_cells, print_race
from layermark.core.values import spell
from layermark.report.verdicts import cells_of

_OLD = "A results folder, or a table from `bench --csv`."
_NEW = "Another one. Without it, OLD's contenders are compared with its first."
_TOLERANCE = f"A smaller change counts as the same. By default {TOLERANCE:g}, or a race's own."


def compare(
    old: Annotated[Path, typer.Argument(metavar="OLD", help=_OLD)],
    new: Annotated[Path | None, typer.Argument(metavar="[NEW]", help=_NEW)] = None,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print a row for each case.")] = False,
    fail_on_regression: flags.FailOnRegression = False,
    fail_on_inconclusive: flags.FailOnInconclusive = False,
    tolerance: Annotated[str | None, typer.Option(metavar="PERCENT", help=_TOLERANCE)] = None,
) -> None:
    """Give each case's speed-up, old time over new, with an interval and a verdict."""
    first, percent = Results.read(old), parse_tolerance(tolerance or spell(TOLERANCE))
    if new is None:
        terms = first.race
        percent = terms.tolerance if terms and not tolerance else percent
        race = Race.of(first, percent, *terms[1:] if terms else ())
        print_race(race, as_csv=as_csv)
        rows = race.rows
    else:
        comparison = Comparison(first, Results.read(new), percent)
        if as_csv:
            print(to_csv(comparison.rows, COMPARISON_COLUMNS), end="")
        else:
            print_cells(cells_of(comparison))
            print()
        (tell if as_csv else print)("\n".join(comparison.summary()))
        rows = comparison.rows
    gate = Gate(fail_on_regression, fail_on_inconclusive)
    end_by_gate(gate, rows, "Measure both sides with 4 rounds or more")
