"""Stopwatches around the steps of a real command's workers, outside every sample.

A `sitecustomize` on the command's path installs them, so the product has no code for this.
"""

import json
import os
import re
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

TIMER, START = "Warm-up and sampling", "Starting workers"
_REST = "Poisoning, freeing and the rest of a round"
_STEPS = (
    ("backends.search", "_Search.fastest", "Searching among candidates"),
    ("backends.search", "choose", "Building the kernel and loading its inputs"),
    ("backends.base", "Backend.prepare", "Listing candidates"),
    ("backends.onednn._memory", "OutputMemory.read", "Reading outputs"),
    ("measure.timer", "time_kernel", TIMER),
    ("verify.inputs", "make_inputs", "Making inputs"),
    ("verify.checks", "verify", "The reference and the comparison"),
    ("measure.trial", "_digest", "Hashing outputs"),
    ("measure.round", "measure_with", _REST),
    ("measure.worker", "describe", START),
)
_SITE = """
import sys, time
started = time.monotonic()
if "worker" in sys.orig_argv:
    import ctypes, os
    if library := os.getenv("LAYERMARK_WORKER_PRELOAD"):
        ctypes.CDLL(library)  # before NumPy, as the launcher does
    from benchmarks.tracing import install
    install({log!r}, started)
"""


class Entry(NamedTuple):
    """A worker's start, or one round of one case."""

    worker: int
    ended: float  # by time.monotonic()
    seconds: dict[str, float]
    resident_bytes: int
    peak_bytes: int


@dataclass
class Stopwatches:
    """A step's seconds leave out those of the steps that it calls."""

    log: Path
    since: float
    clock: Callable[[], float] = time.monotonic
    _seconds: Counter[str] = field(default_factory=Counter)
    _open: list[str] = field(default_factory=list)

    def around(self, function: Callable[..., Any], step: str) -> Callable[..., Any]:
        def timed(*arguments: Any, **keywords: Any) -> Any:
            self._lap(step if step == START else None)
            self._open.append(step)
            try:
                return function(*arguments, **keywords)
            finally:
                self._lap()
                self._open.pop()
                if not self._open:
                    self._write()  # now, for a worker is ended by a kill

        return timed

    def _lap(self, otherwise: str | None = None) -> None:
        since, self.since = self.since, self.clock()
        if step := self._open[-1] if self._open else otherwise:
            self._seconds.update({step: self.since - since})

    def _write(self) -> None:
        status = dict(re.findall(r"(\w+):\s+(\d+) kB", Path("/proc/self/status").read_text()))
        memory = (int(status[name]) << 10 for name in ("VmRSS", "VmHWM"))
        with self.log.open("a") as file:
            print(json.dumps([os.getpid(), self.since, self._seconds, *memory]), file=file)
        self._seconds.clear()


def install(log: str, started: float) -> None:
    stopwatches = Stopwatches(Path(log), started)
    for module, dotted, step in _STEPS:
        owner, _, name = dotted.rpartition(".")
        home = import_module(f"layermark.{module}")
        home = getattr(home, owner) if owner else home
        plain = getattr(home, name)
        timed = stopwatches.around(plain, step)
        importers = (each for key, each in sys.modules.items() if key.startswith("layermark."))
        for holder in {home, *importers}:
            if vars(holder).get(name) is plain:
                setattr(holder, name, timed)


def read_entries(log: Path) -> list[Entry]:
    return [Entry(*json.loads(line)) for line in log.read_text().splitlines()]


@contextmanager
def traced() -> Iterator[tuple[dict[str, str], list[Entry]]]:
    """The variables to run a command with, and a list that has its entries afterwards."""
    with TemporaryDirectory() as folder:
        log, entries = Path(folder, "log"), list[Entry]()
        log.touch()
        Path(folder, "sitecustomize.py").write_text(_SITE.format(log=str(log)))
        yield {"PYTHONPATH": f"{folder}{os.pathsep}{Path(__file__).parents[1]}"}, entries
        entries += read_entries(log)
    if missing := {step for *_, step in _STEPS} - {s for each in entries for s in each.seconds}:
        raise SystemExit(f"these steps were never seen: {'; '.join(sorted(missing))}")
