"""What `compare` and `race` share: printing verdicts, and ending by the gate."""

from collections.abc import Sequence

import typer

from layermark.analysis.comparison import COMPARISON_COLUMNS
from layermark.analysis.gate import Gate
from layermark.analysis.race import Race
from layermark.analysis.sheets import printable
from layermark.analysis.speedup import Verdict
from layermark.analysis.summary import describe_stack, failure_lines
from layermark.analysis.table import Row, to_csv
from layermark.cli._terminal import print_table, tell
from layermark.report import verdicts
from layermark.report.text_table import console_for


def print_race(race: Race, *, as_csv: bool = False, as_markdown: bool = False) -> None:
    """Beside a CSV, the summary goes to standard error."""
    say = tell if as_csv or as_markdown else print
    if as_csv:
        print(to_csv(race.rows, COMPARISON_COLUMNS), end="")
    elif as_markdown:
        print(verdicts.markdown(race))
    for stack in race.results.stacks:
        say(f"{stack['contender']} on {describe_stack(stack)}")
    for duel in () if as_markdown else race.duels:
        if not as_csv:
            print(f"\n{duel.contender} against {duel.baseline}")
            print_cells(verdicts.duel_cells(duel))
        say("\n".join(["", *duel.summary()]))
    for line in failure_lines(race.results.failures):
        say(line)


def print_cells(cells: verdicts.Cells) -> None:
    """Where the notes do not fit beside the table, those of the changed cases follow it."""
    headers, rows, numeric = cells
    widths = [max(map(len, column)) + 2 for column in zip(headers, *rows, strict=True)]
    if sum(widths) <= console_for().width:
        print_table(*cells)
        return
    print_table(headers[:-1], [row[:-1] for row in rows], numeric, optional=("n",))
    changed = (Verdict.SLOWER, Verdict.FASTER, Verdict.MISSING)
    for *names, verdict, notes in rows:
        if notes and verdict in changed:
            print(printable(f"{' '.join(names[: numeric.start])}: {notes}"))


def end_by_gate(gate: Gate, rows: Sequence[Row], remedy: str) -> None:
    if objections := gate.objections(rows, remedy):
        tell("\n".join(objections))
        raise typer.Exit(1)
