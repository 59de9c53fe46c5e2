"""Feeds cases to a worker until the deadline, which holds whatever a kernel or a compiler does."""

import multiprocessing
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from benchmarks.peers.outcome import Outcome
from benchmarks.peers.worker import serve
from layermark.cli._terminal import tell
from layermark.core.case import Case
from layermark.core.errors import Unavailable
from layermark.core.result import Status
from layermark.devices.host import usable_cores
from layermark.store.records import Record

_CASE_SECONDS = 120  # so that one hang does not take the whole budget


class _Worker:
    def __init__(self, device: str, backends: Sequence[str]) -> None:
        # The reference's BLAS threads would otherwise spin on into the timing.
        os.environ.update(OMP_NUM_THREADS=str(usable_cores()), OPENBLAS_THREAD_TIMEOUT="4")
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=serve, args=(theirs, device, backends), daemon=True)
        self._process.start()
        theirs.close()  # or its death would not show

    def greeting(self, deadline: float) -> Record:
        try:
            greeting: Record | Unavailable = self._receive(deadline)
        except ChildProcessError as error:
            raise Unavailable(f"while loading the libraries, {error}") from None
        if isinstance(greeting, Unavailable):
            raise greeting
        return greeting

    def measure(self, case: Case, deadline: float) -> Outcome:
        """Raises `TimeoutError` at the deadline."""
        started = time.monotonic()
        with suppress(ConnectionError):  # reported as a death below
            self._pipe.send(case)
        try:
            outcome: Outcome = self._receive(min(deadline, started + _CASE_SECONDS))
        except ChildProcessError as error:
            outcome = Outcome(case, Status.CRASHED, str(error))
        except TimeoutError:
            if deadline <= started + _CASE_SECONDS:
                raise
            outcome = Outcome(case, Status.TIMEOUT, f"no answer in {_CASE_SECONDS} s")
        return replace(outcome, seconds=time.monotonic() - started)

    def _receive(self, deadline: float) -> Any:
        if not self._pipe.poll(max(deadline - time.monotonic(), 0)):
            raise TimeoutError
        try:
            return self._pipe.recv()
        except (EOFError, ConnectionError):
            self.close()
            raise ChildProcessError(f"the worker died with code {self._process.exitcode}") from None

    def close(self) -> None:
        self._process.kill()
        self._process.join()


def supervise(
    cases: Sequence[Case], device: str, backends: Sequence[str], deadline: float
) -> tuple[list[Outcome], Record]:
    """An outcome for every case, and the machine's description if a worker got that far."""
    outcomes: list[Outcome] = []
    machine: Record = {}
    while len(outcomes) < len(cases):
        worker = _Worker(device, backends)
        try:
            machine = worker.greeting(deadline)
            for case in cases[len(outcomes) :]:
                outcomes.append(outcome := worker.measure(case, deadline))
                tell(f"{len(outcomes)}/{len(cases)} {case.id} {outcome.status} {outcome.reason}")
                if outcome.status in (Status.ERROR, Status.CRASHED, Status.TIMEOUT):
                    break  # it is dead, or its state is not to be trusted
        except TimeoutError:
            break
        except Unavailable as error:
            if not outcomes:
                raise
            outcomes.append(Outcome(cases[len(outcomes)], Status.UNAVAILABLE, str(error)))
            break
        finally:
            worker.close()
    return outcomes + [Outcome(case) for case in cases[len(outcomes) :]], machine
