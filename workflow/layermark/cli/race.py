"""layermark race"""

from pathlib import Path
from typing import Annotated

import typer

from layermark.analysis.gate import Gate
from layermark.analysis.paired import MOST_ROUNDS
from layermark.analysis.speedup import TOLERANCE, parse_tolerance
from layermark.cli import _flags as flags
from layermark.cli._terminal import Dim, Inputs, Sources, dims_of, listed, tell
from layermark.cli._verdicts import end_by_gate, print_race
from layermark.core.errors import BadInput, writing_to
from layermark.core.schedule import Schedule
from layermark.core.values import parse_key, spell
from layermark.pipeline.direct import BenchRequest, schedule_of
from layermark.pipeline.race import MAX_TIME, parse_max_time, run_race
from layermark.report import verdicts
from layermark.store.records import write_atomically

_WITH = (
    'A backend, perhaps with settings: onednn, "onednn version=3.13", "torch threads=1". '
    "Or your own kernel: mine.py:softmax. Give two or more; the first is the baseline."
)
_TOLERANCE, _MAX_TIME = spell(TOLERANCE), spell(MAX_TIME)
_ROUNDS, _TIMEOUT = str(MOST_ROUNDS), str(Schedule.timeout)


def race(
    sources: Sources,
    contenders: Annotated[list[str], typer.Option("--with", metavar="CONTENDER", help=_WITH)],
    mode: flags.Mode = None,
    precision: flags.Precision = None,
    layout: flags.Layout = None,
    weights: flags.Weights = None,
    group_size: flags.GroupSize = None,
    batch_size: flags.BatchSize = None,
    threads: flags.Threads = None,
    cache: flags.Cache = None,
    algorithm: flags.Algorithm = None,
    workspace_limit: flags.WorkspaceLimit = None,
    device: flags.Device = None,
    run_mode: flags.RunMode = None,
    dim: Dim = None,
    inputs: Inputs = None,
    conversions: flags.Conversions = False,
    tolerance: flags.Tolerance = _TOLERANCE,
    max_time: Annotated[
        str, typer.Option(metavar="SECONDS", help="Stop after this long, decided or not.")
    ] = _MAX_TIME,
    rounds: Annotated[
        str, typer.Option(metavar="N", help="The most rounds that a case may take.")
    ] = _ROUNDS,
    timeout: flags.Timeout = _TIMEOUT,
    fail_on_regression: flags.FailOnRegression = False,
    fail_on_inconclusive: flags.FailOnInconclusive = False,
    as_csv: Annotated[
        bool, typer.Option("--csv", help="Print a row for each case, and one for the total.")
    ] = False,
    markdown: Annotated[
        bool, typer.Option("--markdown", help="Print Markdown, for a pull request's comment.")
    ] = False,
    junit: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write the verdicts as JUnit XML.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also keep a results folder.")
    ] = None,
    ceilings: Annotated[
        bool,
        typer.Option("--ceilings", help="After the race, measure peak rates for --out's roofline."),
    ] = False,
) -> None:
    """Decide whether each contender is faster than the first, slower, or the same."""
    if as_csv and markdown:
        raise BadInput("--csv and --markdown both print the result; --out DIR keeps DIR/race.csv")
    axes = listed(mode=mode, precision=precision, layout=layout, batch_size=batch_size)
    axes |= listed(threads=threads, cache=cache, device=device, algorithm=algorithm)
    axes |= listed(workspace_limit=workspace_limit, weights=weights, group_size=group_size)
    limits = parse_tolerance(tolerance), parse_key("--max-time", max_time, parse_max_time)
    schedule = schedule_of(rounds=rounds, timeout=timeout)
    request = BenchRequest(sources, axes, run_mode, dims_of(dim), conversions, contenders, inputs)
    outcome = run_race(request, schedule, *limits, tell, out, with_ceilings=ceilings)
    gate = Gate(fail_on_regression, fail_on_inconclusive)
    print_race(outcome, as_csv=as_csv, as_markdown=markdown)
    if junit:
        with writing_to(junit):
            write_atomically(junit, verdicts.junit(outcome, gate))
    if outcome.results.failures:
        raise typer.Exit(1)
    end_by_gate(gate, outcome.rows, "Give the race a longer --max-time")
