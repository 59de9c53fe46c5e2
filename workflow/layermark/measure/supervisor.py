"""Takes a device, and brings runs to their full number of rounds, whatever the workers do."""

import random
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby

from layermark.core.case import Placement, Run, kind_of
from layermark.core.result import Result, Status, now
from layermark.core.schedule import Schedule
from layermark.measure.process import MOST_KILLS, Worker, probe
from layermark.store import locks
from layermark.store.cases import Store
from layermark.store.records import Record

_PROGRESS_SECONDS = 5


def supervise(
    runs: Sequence[Run], store: Store, schedule: Schedule, tell: Callable[[str], None]
) -> None:
    """All of `runs` have one backend and one device. Raises `Unavailable` if it cannot load."""
    backend, device = runs[0].placement
    stack = probe(backend, device)
    store.check(backend, device, stack)  # also with nothing to do, or old rows would pass for its
    if not unfinished(runs, store, schedule.rounds):
        store.claim(backend, device, stack)  # in case its record was deleted
        return
    with take_device(runs[0].placement, stack, tell) as card:
        sweep = _Sweep(store, schedule, card, tell)
        try:
            # The first time, `algorithm: all` only learns what it stands for.
            for number in (0, *range(schedule.rounds)):
                sweep.measure_round(runs, number)
        finally:
            sweep.dismiss()


def unfinished(runs: Sequence[Run], store: Store, rounds: int) -> dict[Run, Result | None]:
    stored = {variant: store.load(variant) for run in runs for variant in store.variants(run)}
    return {run: r for run, r in stored.items() if not (r and r.is_complete(rounds))}


@contextmanager
def take_device(placement: Placement, stack: Record, tell: Callable[[str], None]) -> Iterator[str]:
    """Gives the one that was free, such as gpu:1."""
    backend, device = placement
    on_wait = partial(tell, f"{backend}: waiting for the {device}")
    if device == "cpu":
        with locks.host(alone=True, on_wait=on_wait):
            yield device
        return
    kind, cards = kind_of(device), stack["device"]["twins"].items()
    wanted = {bus: n for bus, n in cards if device in (kind, f"{kind}:{n}")}
    with locks.any_gpu(wanted, on_wait) as ordinal:
        yield f"{kind}:{ordinal}"


@dataclass
class _Sweep:
    store: Store
    schedule: Schedule
    card: str
    tell: Callable[[str], None]
    _worker: Worker | None = None
    _told_at: float = -_PROGRESS_SECONDS

    def measure_round(self, runs: Sequence[Run], number: int) -> None:
        """In a fresh process and a fresh order, so that neither favours one run."""
        results = unfinished(runs, self.store, number + 1)
        due = list(results)
        random.Random(number).shuffle(due)
        due.sort(key=lambda run: run.options.threads or 0)  # fixed when a library loads
        for _, group in groupby(enumerate(due), lambda pair: pair[1].options.threads):
            for position, run in group:
                if self.schedule.deadline and time.monotonic() > self.schedule.deadline:
                    return
                if time.monotonic() - self._told_at >= _PROGRESS_SECONDS:
                    self._told_at = time.monotonic()
                    step = (
                        f"round {number + 1}/{self.schedule.rounds}, case {position + 1}/{len(due)}"
                    )
                    self.tell(f"{run.backend}: {step}")
                self._measure(run, results[run])
            self.dismiss()

    def _ask(self, run: Run, earlier: Result | None) -> Result | list[str]:
        """A worker that somebody killed says nothing of its case, unless that keeps happening."""
        for _ in range(MOST_KILLS):
            if not self._worker:
                self._worker = Worker(run.backend, self.card, run.options.threads)
                self.store.claim(*run.placement, self._worker.stack)
            answer = self._worker.measure(run, earlier, self.schedule.timeout, self.schedule.timed)
            has_died = isinstance(answer, Result) and answer.status is Status.CRASHED
            if not (has_died and self._worker.was_killed):
                break
            self.tell(f"{run.backend}: the worker was killed during {run.case.id}")
            self.dismiss()
        return answer

    def _measure(self, run: Run, earlier: Result | None) -> None:
        latest = self._ask(run, earlier)
        if not isinstance(latest, Result):
            self.store.save(run, latest)
            return
        latest = replace(latest, measured_at=now())
        result = earlier.then(latest) if earlier else latest
        self.store.save(run, result)
        if result.status not in (Status.OK, Status.UNSUPPORTED):
            self.tell(f"{run.backend}: {run.case.id} is {result.status}: {result.reason}")
            self.dismiss()  # it is dead, or its state is not to be trusted

    def dismiss(self) -> None:
        if self._worker:
            self._worker.close()
        self._worker = None
