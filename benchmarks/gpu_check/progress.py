"""Running the parts in slices of under 8 minutes, and the record that lets a later call go on."""

import json
import os
import signal
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from benchmarks.command import UNFINISHED
from benchmarks.gpu_check.parts import Command, Part
from benchmarks.gpu_check.wheels import CHECKOUT
from layermark.store.records import write_atomically

SLICE_SECONDS = 450
LEAST_SLICE_SECONDS = 55
_WINDING_UP_SECONDS = 20  # of a slice, for a part to start and to write its tables
_INTERRUPT_SECONDS = 15
_MOST_SLICES = 60  # a part that hangs must not hold the card for ever
_SHOWN_LINES = 25


@dataclass
class State:
    status: str = "not started"  # or unfinished, passed, FAILED, or skipped with the cause
    slices: int = 0
    seconds: int = 0

    @property
    def is_open(self) -> bool:
        return self.status in ("not started", "unfinished")


class Progress:
    def __init__(self, folder: Path, parts: Sequence[Part], heading: str) -> None:
        self.folder, self.parts, self._heading = folder, parts, heading
        self._file = folder / "progress.json"
        saved = json.loads(self._file.read_text()) if self._file.exists() else {}
        self.states = {part.name: State(**saved.get(part.name, {})) for part in parts}

    def work(self, wanted: Sequence[Part], deadline: float) -> None:
        """Every open part has one slice before any has a second."""
        while due := [part for part in wanted if self.states[part.name].is_open]:
            part = min(due, key=lambda each: self.states[each.name].slices)
            state, left = self.states[part.name], deadline - time.monotonic() - _INTERRUPT_SECONDS
            seconds = SLICE_SECONDS if state.slices else part.first_seconds
            # A part that starts afresh each time waits for a call that has its whole slice.
            if left < (LEAST_SLICE_SECONDS if part.resumes else seconds):
                wanted = [each for each in wanted if each is not part]
                continue
            self._slice(part, int(min(seconds, left)))
            self.save()

    def _slice(self, part: Part, seconds: int) -> None:
        state, out, started = self.states[part.name], self.folder / part.name, time.monotonic()
        print(f"{part.name}: running for at most {seconds} s", flush=True)
        out.mkdir(parents=True, exist_ok=True)
        status = _run(part.command(out, seconds - _WINDING_UP_SECONDS), out, seconds)
        state.slices += 1
        state.seconds += round(time.monotonic() - started)
        if status not in (None, UNFINISHED):
            state.status = "FAILED" if status else "passed"
        elif part.resumes and state.slices < _MOST_SLICES:
            state.status = "unfinished"
        else:
            state.status = "FAILED"
            with (out / "output.txt").open("a") as output:
                print(f"It did not end in {state.seconds} s.", file=output)
        print(f"{part.name}: {state.status}", flush=True)

    def table(self) -> str:
        rows = (f"| {name} | {s.status} | {s.seconds} |" for name, s in self.states.items())
        return "\n".join(("| Part | Outcome | Seconds |", "|---|---|---|", *rows))

    def save(self) -> None:
        write_atomically(self._file, json.dumps({n: asdict(s) for n, s in self.states.items()}))
        sections = [self._heading, self.table()]
        for name in self.states:
            if lines := _ending(self.folder / name):
                sections += [f"## {name}", "\n".join(f"    {line}" for line in lines)]
        write_atomically(self.folder / "README.md", "\n\n".join(sections) + "\n")


def _ending(out: Path) -> list[str]:
    """The last lines that a part printed; or those of its log, if it printed nothing."""
    files = (file for file in (out / "output.txt", out / "log.txt") if file.exists())
    texts = (file.read_text(encoding="utf-8", errors="replace").strip() for file in files)
    return next(filter(None, texts), "").splitlines()[-_SHOWN_LINES:]


def _run(command: Command, out: Path, seconds: int) -> int | None:
    """Its exit status, or None if it had to be stopped."""
    search_path = (str(CHECKOUT / "workflow"), os.environ.get("PYTHONPATH"))
    variables = {"PYTHONPATH": os.pathsep.join(filter(None, search_path)), "PYTHONUNBUFFERED": "1"}
    with (out / "output.txt").open("w") as output, (out / "log.txt").open("a") as log:
        process = subprocess.Popen(
            command,
            cwd=CHECKOUT,
            env=os.environ | variables,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=log,
            start_new_session=True,
        )
    try:
        return process.wait(seconds)
    except subprocess.TimeoutExpired:
        return None
    finally:
        # Ctrl-C first, on which Snakemake and pytest leave their folders in order.
        for number in (signal.SIGINT, signal.SIGKILL):
            with suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(process.pid, number)
                process.wait(_INTERRUPT_SECONDS)
