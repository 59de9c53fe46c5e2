"""The command."""

import math
import shutil
import time
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.command import UNFINISHED
from benchmarks.gpu_check.parts import BACKENDS, REHEARSED, parts
from benchmarks.gpu_check.progress import Progress, State
from layermark import __version__
from layermark.analysis.summary import describe_stack
from layermark.core.contender import Contender
from layermark.core.errors import BadInput, Place, Unavailable, ending_on_bad_input, writing_to
from layermark.measure.process import probe

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


@app.command()
def gpu_check(
    minutes: Annotated[
        int | None, typer.Option(min=2, help="Stop within this time. The next call goes on.")
    ] = None,
    part: Annotated[list[str] | None, typer.Option(help="Only this part. Can be repeated.")] = None,
    again: Annotated[
        bool, typer.Option("--again", help="Forget what the parts found, as after a fix.")
    ] = False,
    rehearse: Annotated[
        bool, typer.Option("--rehearse", help="Run a few small cases of each part on the CPU.")
    ] = False,
    out: Annotated[
        Path | None,
        typer.Option(help="The folder for the findings.", show_default="results/gpu-check"),
    ] = None,
) -> None:
    """Verify and time every GPU backend on this machine's card, and keep it all in one folder."""
    deadline = time.monotonic() + 60 * (minutes or math.inf)
    folder = (out or Path("results", "gpu-rehearsal" if rehearse else "gpu-check")).resolve()
    backends, lines = _survey(REHEARSED if rehearse else BACKENDS, "cpu" if rehearse else "gpu")
    if not backends:
        raise BadInput("no backend works on a GPU here. --rehearse tries the check on the CPU")
    every = parts(backends, rehearse=rehearse)
    if not set(part or ()) <= {each.name for each in every}:
        raise BadInput(f"expected {', '.join(each.name for each in every)}", Place("--part"))
    wanted = [each for each in every if not part or each.name in part]
    title = "A rehearsal on the CPU, which says nothing of any GPU" if rehearse else "GPU check"
    progress = Progress(folder, every, "\n".join((f"# {title}", "", *lines)))
    for each in wanted:
        if again:
            shutil.rmtree(folder / each.name, ignore_errors=True)
        if again or progress.states[each.name].status.startswith("skipped"):
            progress.states[each.name] = State()
        if progress.states[each.name].is_open and (obstacle := each.obstacle(backends)):
            progress.states[each.name].status = f"skipped: {obstacle}"
    with writing_to(folder):
        folder.mkdir(parents=True, exist_ok=True)
        progress.save()
    progress.work(wanted, deadline)

    print(f"\n{progress.table()}\n\nCommit or send back {folder}. Its README.md has the findings.")
    states = [progress.states[each.name] for each in wanted]
    if is_open := any(state.is_open for state in states):
        print("The time ran out. Run the same command again to go on.")
    has_failed = any(state.status == "FAILED" for state in states)
    raise typer.Exit(1 if has_failed else UNFINISHED * is_open)


def _survey(names: tuple[str, ...], device: str) -> tuple[list[str], list[str]]:
    """The backends that work, and a line on each backend."""
    working, lines = [], [f"- Layermark {__version__}"]
    for name in names:
        try:
            lines.append(f"- `{name}` runs on {describe_stack(probe(Contender(name), device))}")
            working.append(name)
        except Unavailable as error:
            lines.append(f"- `{name}` is unavailable: {error}")
        print(lines[-1], flush=True)
    return working, lines


if __name__ == "__main__":
    with ending_on_bad_input():
        app(prog_name="python -m benchmarks.gpu_check")
