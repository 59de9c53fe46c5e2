"""layermark bench"""

import sys
from typing import Annotated

import typer

from layermark.analysis.result_set import ResultSet
from layermark.analysis.table import to_csv
from layermark.cli import _flags
from layermark.cli._terminal import All, Dim, Inputs, Sources, dims_of, listed, tell
from layermark.config.contenders import split_contenders
from layermark.core.case import Run, kind_of
from layermark.core.errors import BadInput, Unavailable
from layermark.core.result import Result, Status
from layermark.core.schedule import Schedule
from layermark.devices.base import MARKED_RANGE
from layermark.measure.profiling import profile_runs
from layermark.pipeline.direct import BenchRequest, schedule_of
from layermark.pipeline.profiling import only_run
from layermark.pipeline.whole import bench_whole
from layermark.report.terminal import Summary
from layermark.report.whole_model import print_account

_ROUNDS, _TIMEOUT = str(Schedule.rounds), str(Schedule.timeout)
_MOST_ROWS = 40


def bench(
    sources: Sources,
    backend: _flags.Backend = None,
    mode: _flags.Mode = None,
    precision: _flags.Precision = None,
    layout: _flags.Layout = None,
    weights: _flags.Weights = None,
    group_size: _flags.GroupSize = None,
    batch_size: _flags.BatchSize = None,
    threads: _flags.Threads = None,
    cache: _flags.Cache = None,
    algorithm: _flags.Algorithm = None,
    workspace_limit: _flags.WorkspaceLimit = None,
    device: _flags.Device = None,
    run_mode: _flags.RunMode = None,
    dim: Dim = None,
    inputs: Inputs = None,
    conversions: _flags.Conversions = False,
    whole: Annotated[
        bool,
        typer.Option(
            "--whole", help="Also time a model in its own runtime, and account for that time."
        ),
    ] = False,
    rounds: Annotated[str, typer.Option(help="How many fresh processes time each case.")] = _ROUNDS,
    timeout: _flags.Timeout = _TIMEOUT,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print the rows of results.csv.")] = False,
    show_all: All = False,
    profile: Annotated[
        bool,
        typer.Option(
            "--profile",
            help=f"Time nothing: make one call of one run in the NVTX range {MARKED_RANGE}.",
        ),
    ] = False,
) -> None:
    """Time and verify layers now, and print a summary. Nothing is stored."""
    flags = {"backend": [each for text in backend or () for each in split_contenders(text)]}
    flags |= listed(mode=mode, precision=precision, layout=layout)
    flags |= listed(batch_size=batch_size, threads=threads, cache=cache, device=device)
    flags |= listed(weights=weights, group_size=group_size)
    flags |= listed(algorithm=algorithm, workspace_limit=workspace_limit)
    schedule = schedule_of(rounds=rounds, timeout=timeout)
    if profile and as_csv:
        raise BadInput("--profile times nothing, so it has no rows for --csv")
    if profile and whole:
        raise BadInput("--profile makes one call of one layer, so it does not go with --whole")
    request = BenchRequest(sources, flags, run_mode, dims_of(dim), conversions, inputs=inputs)
    if profile:
        run = only_run(request.matrix(modes=("forward",)))
        status = _profile(run, schedule.timeout, request.libraries([run]))
        raise typer.Exit(1 if status.is_failure else 0)
    results, accounts, problems = (
        bench_whole(request, schedule, tell) if whole else (request.measure(schedule, tell), [], [])
    )
    summary = Summary(ResultSet({"bench": results}), sys.stderr if as_csv else None)
    if as_csv:
        print(to_csv(results.rows), end="", flush=True)
        summary.print(0, filter(None, [request.note]))
    else:
        is_cut = len(results.rows) > _MOST_ROWS and not show_all
        closing = [request.note, "To see every row, add --all or --csv." * is_cut]
        summary.print(None if show_all else _MOST_ROWS, filter(None, closing))
    for account in accounts:
        print_account(account, sys.stderr if as_csv else None)
    for problem in problems:
        tell(problem)
    raise typer.Exit(1 if results.failures or problems else 0)


def _profile(run: Run, timeout: float, variables: dict[str, str]) -> Status:
    try:
        result = dict(profile_runs({run: None}, timeout, tell, variables=variables))[run]
    except Unavailable as error:
        result = Result(Status.UNAVAILABLE, str(error))
    print(f"{run.case.id} on {run.contender.name}")
    if result.implementation:
        print(f"implementation: {result.implementation}")
    verdict = "ok, verified" if result.status is Status.OK else result.status
    print(": ".join(filter(None, (verdict, result.reason))))
    if result.status is Status.OK and kind_of(run.options.device) != "gpu":
        print("Only a GPU has an NVTX range: the call to look at is the kernel's last.")
    elif result.status is Status.OK:
        print(f"One call is in the NVTX range {MARKED_RANGE}.")
    return result.status
