"""The command."""

import multiprocessing
import re
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.command import UNFINISHED
from benchmarks.peers import goals
from benchmarks.peers.cases import (
    DEEPBENCH,
    PASSES,
    bandwidth_batches,
    convolution_batches,
    read_shapes,
)
from benchmarks.peers.races import BACKENDS, Field, Races
from benchmarks.peers.report import GOALS, report
from benchmarks.peers.timer import compare_timers
from layermark.cli._terminal import tell
from layermark.core.case import Case, kind_of
from layermark.core.errors import BadInput, Place, Unavailable, writing_to
from layermark.core.result import Status

Names = list[str] | None

_TIMER_BATCHES = 4  # of the convolutions, which span the range of times well enough

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


@app.command()
def peers(
    device: Annotated[str, typer.Option(help="gpu, gpu:N or cpu.")] = "gpu",
    goal: Annotated[Names, typer.Option(help="Only timer, bandwidth or speed.")] = None,
    seconds: Annotated[int, typer.Option(min=1, help="Stop measuring after this long.")] = 450,
    shapes: Annotated[str, typer.Option(help="A source of convolutions.")] = DEEPBENCH,
    limit: Annotated[int | None, typer.Option(min=1, help="Take only this many shapes.")] = None,
    mode: Annotated[Names, typer.Option(help="Only this pass. Can be repeated.")] = None,
    backend: Annotated[Names, typer.Option(help="Only this backend of ours.")] = None,
    tensor_mib: Annotated[int, typer.Option(min=1, help="Of the bandwidth cases.")] = 256,
    rounds: Annotated[int, typer.Option(min=1, help="The most for each case.")] = 3,
    out: Annotated[
        Path | None,
        typer.Option(help="A folder for the results.", show_default="results/peers-gpu"),
    ] = None,
) -> None:
    """Compare Layermark with another timer, with the device's copy bandwidth, and with PyTorch.

    Run it again to go on where the time ran out.
    """
    deadline = time.monotonic() + seconds
    if not re.fullmatch(r"cpu|gpu(:\d+)?", device):
        raise BadInput("expected gpu, gpu:N or cpu", Place("--device"))
    kind = kind_of(device)
    choices = {"--goal": (goal, GOALS), "--mode": (mode, PASSES)}
    for flag, (given, known) in (choices | {"--backend": (backend, BACKENDS[kind])}).items():
        if not set(given or ()) <= set(known):
            raise BadInput(f"expected {' or '.join(known)}", Place(flag))
    if rounds < 2 and "speed" in (goal or GOALS):
        raise BadInput("expected 2 or more: the first only picks our backend", Place("--rounds"))
    modes = [each for each in PASSES if not mode or each in mode]
    streams = bandwidth_batches(kind, modes, tensor_mib)
    convolutions = convolution_batches(read_shapes(shapes), kind, modes, limit)
    field, folder = Field.on(device, backend or ()), out or Path(f"results/peers-{kind}")
    with writing_to(folder):
        folder.mkdir(parents=True, exist_ok=True)

    races, measured, is_broken = Races(field, folder, rounds, deadline), {}, False
    if "timer" in (wanted := goal or GOALS):
        batches = [*convolutions[:_TIMER_BATCHES], *streams]
        cases = [case for batch in batches for case in batch.cases if case.mode is modes[0]]
        is_broken = not _compare_timers_apart(cases, field, folder / "timer.json", deadline)
        measured["timer"] = goals.load_ratios(cases, folder / "timer.json")
    for name, batches, ratio_of in (
        ("bandwidth", streams, goals.bandwidth_ratio),
        ("speed", convolutions, goals.speed_ratio),
    ):
        if name in wanted:
            rows = races.rows(batches)
            measured[name] = [ratio_of(case, rows) for batch in batches for case in batch.cases]
            ours = (row for row in rows if row["backend"] in BACKENDS[kind])
            is_broken |= any(Status(row["status"]).is_failure for row in ours)
    report(measured, folder)
    is_late = any(each.gap == goals.UNREACHED for each in measured.get("timer", ()))
    is_unfinished = not races.is_finished or (is_late and not is_broken)
    raise typer.Exit(UNFINISHED if is_unfinished else int(is_broken))


def _compare_timers_apart(cases: Sequence[Case], field: Field, file: Path, deadline: float) -> bool:
    """False if the process failed. One that the deadline ends has not failed."""
    if not any(each.gap for each in goals.load_ratios(cases, file)):
        return True
    arguments = (cases, field.ours[0].backend, field.device, file)
    process = multiprocessing.get_context("spawn").Process(target=compare_timers, args=arguments)
    process.start()
    process.join(max(deadline - time.monotonic(), 0))
    has_failed = bool(process.exitcode)
    process.kill()
    process.join()
    return not has_failed


if __name__ == "__main__":
    try:
        app(prog_name="python -m benchmarks.peers")
    except (BadInput, Unavailable) as error:
        tell(f"error: {error}")
        sys.exit(2 if isinstance(error, BadInput) else 1)
