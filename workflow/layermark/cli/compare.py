"""layermark compare"""

from pathlib import Path
from typing import Annotated

import typer

from layermark.analysis.comparison import COMPARISON_COLUMNS, Comparison
from layermark.analysis.folder import Results
from layermark.analysis.labels import Setups, layer_labels
from layermark.analysis.speedup import TOLERANCE, parse_tolerance
from layermark.analysis.table import Row, to_csv
from layermark.cli._terminal import print_table, tell
from layermark.core.errors import BadInput
from layermark.core.values import spell

_SIDE = "A results folder, or a table from `bench --csv`."
_HEADERS = ("n", "old µs", "new µs", "speed-up", "95% interval", "verdict", "notes")
_TOLERANCE = spell(TOLERANCE)


def compare(
    old: Annotated[Path, typer.Argument(metavar="OLD", help=_SIDE)],
    new: Annotated[Path, typer.Argument(metavar="NEW", help=_SIDE)],
    as_csv: Annotated[bool, typer.Option("--csv", help="Print a row for each case.")] = False,
    fail_on_regression: Annotated[
        bool,
        typer.Option(
            "--fail-on-regression", help="End with status 1 if a case is slower, or now fails."
        ),
    ] = False,
    tolerance: Annotated[
        str, typer.Option(metavar="PERCENT", help="A smaller change counts as the same.")
    ] = _TOLERANCE,
) -> None:
    """Give each case's speed-up, old time over new, with an interval and a verdict."""
    comparison = Comparison(Results.read(old), Results.read(new), parse_tolerance(tolerance))
    if as_csv:
        print(to_csv(comparison.rows, COMPARISON_COLUMNS), end="")
    else:
        _show(comparison)
    (tell if as_csv else print)("\n".join(comparison.summary()))
    if not fail_on_regression:
        return
    if regressions := comparison.regressions:
        tell(f"Regressions: {len(regressions)}")
        raise typer.Exit(1)
    if not any(pair.times for pair in comparison.pairs):
        raise BadInput(f"no case has a time in both {old} and {new}, so nothing was checked")


def _show(comparison: Comparison) -> None:
    rows = comparison.by_urgency
    setups = Setups(rows)
    ways = [setups.of(row) for row in rows]
    has_setups = len(set(ways)) > 1
    names = [
        (label, row["mode"], *[way] * has_setups)
        for row, label, way in zip(rows, layer_labels(rows), ways, strict=True)
    ]
    headers = ("layer", "mode", *["setup"] * has_setups)
    cells = [
        (*name, *_outcome(r), comparison.notes_on(r)) for name, r in zip(names, rows, strict=True)
    ]
    print_table((*headers, *_HEADERS), cells, range(len(headers), len(headers) + 5))
    print()


def _outcome(row: Row) -> tuple[object, ...]:
    times = (row[side] and f"{row[side]:,.1f}" for side in ("old_us", "new_us"))
    interval = " to ".join(f"{row[end]:.3f}" for end in ("speedup_low", "speedup_high") if row[end])
    return row["n"], *times, row["speedup"] and f"{row['speedup']:.3f}", interval, row["verdict"]
