"""layermark bench"""

import sys
from dataclasses import replace
from typing import Annotated

import typer

from layermark.analysis.result_set import ResultSet
from layermark.analysis.table import to_csv
from layermark.backends import NAMES
from layermark.cli._terminal import All, Axis, Dim, Sources, axis, dims_of, listed, tell
from layermark.core.case import Run, kind_of
from layermark.core.errors import BadInput, Unavailable
from layermark.core.result import Result, Status
from layermark.core.schedule import Schedule
from layermark.devices.base import MARKED_RANGE
from layermark.measure.profiling import profile_runs
from layermark.pipeline.direct import BenchRequest, measure_now, schedule_of
from layermark.pipeline.profiling import only_run
from layermark.report.terminal import Summary

_ROUNDS, _TIMEOUT = str(Schedule.rounds), str(Schedule.timeout)
_MOST_ROWS = 40


def bench(
    sources: Sources,
    backend: Annotated[Axis, axis(f"auto (default), {', '.join(NAMES)}.")] = None,
    mode: Annotated[
        Axis, axis("inference, forward, backward_data, backward_weights or backward.")
    ] = None,
    precision: Annotated[Axis, axis("f32 (default), tf32, f16, bf16 or int8.")] = None,
    layout: Annotated[Axis, axis("nchw (default), nhwc, nc1hwc0 or any.")] = None,
    batch_size: Annotated[Axis, axis("Replaces the source's n.")] = None,
    threads: Annotated[Axis, axis("For CPU backends; all cores by default.")] = None,
    cache: Annotated[Axis, axis("hot (a CPU's default) or cold (a GPU's).")] = None,
    algorithm: Annotated[
        Axis, axis("For convolution: fastest (default), heuristic, all, dnnmark or a name.")
    ] = None,
    workspace_limit: Annotated[Axis, axis("For convolution: a size such as 256MiB.")] = None,
    device: Annotated[Axis, axis("cpu, gpu or gpu:N; for torch also npu, xpu or mps.")] = None,
    run_mode: Annotated[
        str | None,
        typer.Option(
            help="composed also times a file's layers as one network; standalone does not."
        ),
    ] = None,
    dim: Dim = None,
    conversions: Annotated[
        bool, typer.Option("--conversions", help="Add rows for converting from nchw and back.")
    ] = False,
    rounds: Annotated[str, typer.Option(help="Fresh processes for each case.")] = _ROUNDS,
    timeout: Annotated[str, typer.Option(help="Seconds for one round of one case.")] = _TIMEOUT,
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
    """Measure now, without Snakemake: forward and backward, unless --mode says otherwise."""
    flags = listed(backend=backend, mode=mode, precision=precision, layout=layout)
    flags |= listed(batch_size=batch_size, threads=threads, cache=cache, device=device)
    flags |= listed(algorithm=algorithm, workspace_limit=workspace_limit)
    schedule = schedule_of(rounds=rounds, timeout=timeout)
    if profile and as_csv:
        raise BadInput("--profile takes no time, so it has no rows for --csv")
    request = BenchRequest(sources, flags, run_mode, dims_of(dim), conversions)
    if profile:
        run = only_run(request.matrix(modes=("forward",)))
        raise typer.Exit(1 if _profile(run, schedule.timeout).is_failure else 0)
    results = replace(measure_now(request.matrix(), schedule, tell), usage=request.usage())
    summary = Summary(ResultSet({"bench": results}), sys.stderr if as_csv else None)
    if as_csv:
        print(to_csv(results.rows), end="", flush=True)
        summary.print(0, filter(None, [request.note]))
    else:
        is_cut = len(results.rows) > _MOST_ROWS and not show_all
        closing = [request.note, "To see every row, add --all or --csv." * is_cut]
        summary.print(None if show_all else _MOST_ROWS, filter(None, closing))
    raise typer.Exit(1 if results.failures else 0)


def _profile(run: Run, timeout: float) -> Status:
    try:
        result = dict(profile_runs({run: None}, timeout, tell))[run]
    except Unavailable as error:
        result = Result(Status.UNAVAILABLE, str(error))
    print(f"{run.case.id} on {run.backend}")
    if result.implementation:
        print(f"implementation: {result.implementation}")
    verdict = "ok, verified" if result.status is Status.OK else result.status
    print(": ".join(filter(None, (verdict, result.reason))))
    if result.status is Status.OK and kind_of(run.options.device) != "gpu":
        print("Only a GPU has an NVTX range: the call to look at is the kernel's last.")
    elif result.status is Status.OK:
        print(f"One call is in the NVTX range {MARKED_RANGE}.")
    return result.status
