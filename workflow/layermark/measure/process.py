"""A worker as its supervisor sees it: something that may answer, die or hang."""

import json
import os
import re
import select
import signal
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from layermark.backends import backend_type
from layermark.core.case import Run
from layermark.core.errors import Unavailable
from layermark.core.result import Result, Status
from layermark.devices.host import CORES_VARIABLE, allowed_cores
from layermark.store.records import Record, from_result, from_run, to_result

LAUNCHER = Path(__file__).parents[1] / "launch.py"
MOST_KILLS = 3  # in a row, of workers with the same task

_LOADING_SECONDS = 300  # CUDA's libraries can be slow to come over a network file system
_FROM_OUTSIDE = (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


def _environment(backend: str, threads: int | None) -> dict[str, str]:
    variables = dict.fromkeys(_THREAD_VARIABLES, str(threads)) if threads else {}
    variables[CORES_VARIABLE] = " ".join(map(str, allowed_cores()))
    if backend != "numpy":
        # The reference's BLAS threads would otherwise spin on into the next case's timing.
        variables["OPENBLAS_THREAD_TIMEOUT"] = "4"
    variables |= backend_type(backend).variables
    return {**os.environ, **variables, "CUPY_TF32": "0", "OMP_DYNAMIC": "false"}


def _oom_kills() -> list[str]:
    statistics = Path("/proc/vmstat")
    return re.findall(r"oom_kill \d+", statistics.read_text()) if statistics.exists() else []


class Worker:
    def __init__(
        self,
        backend: str,
        device: str,
        threads: int | None = None,
        variables: Mapping[str, str] | None = None,
    ) -> None:
        for _ in range(MOST_KILLS):
            self._process = subprocess.Popen(
                [sys.executable, "-P", LAUNCHER, "worker", backend, device],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=_environment(backend, threads) | dict(variables or {}),
                text=True,
                start_new_session=True,  # Ctrl-C is for the supervisor: it is no crash of a case
            )
            try:
                greeting = self._receive(_LOADING_SECONDS)
            except (TimeoutError, ChildProcessError) as error:
                greeting = {"unavailable": f"while loading the library, {error}"}
            if not self.was_killed:
                break
        if "unavailable" in greeting:
            self.close()
            raise Unavailable(greeting["unavailable"])
        self.stack: Record = greeting["stack"]

    @property
    def was_killed(self) -> bool:
        """By a person or a scheduler, it seems: no fault in a library raises these signals."""
        return -(self._process.returncode or 0) in _FROM_OUTSIDE

    def measure(
        self, run: Run, earlier: Result | None, timeout: float, timed: bool, profiled: bool = False
    ) -> Result | list[str]:
        """To `algorithm: all`, the answer is a list of implementations."""
        task = {"run": from_run(run), "earlier": earlier and from_result(earlier), "timed": timed}
        kills = _oom_kills()
        with suppress(BrokenPipeError):  # reported as a death below
            print(json.dumps(task | {"profiled": profiled}), file=self._process.stdin, flush=True)
        try:
            reply = self._receive(timeout)
            return reply.get("implementations") or to_result(reply)
        except TimeoutError as error:
            return Result(Status.TIMEOUT, str(error))
        except ChildProcessError as error:
            if self._process.returncode == -signal.SIGKILL and _oom_kills() != kills:
                return Result(Status.OUT_OF_MEMORY, "the system killed the worker to free memory")
            return Result(Status.CRASHED, str(error))

    def _receive(self, timeout: float) -> Record:
        assert self._process.stdout
        waiting = select.poll()
        waiting.register(self._process.stdout, select.POLLIN)
        if not waiting.poll(timeout * 1000):
            raise TimeoutError(f"the worker gave no answer in {timeout:g} s")
        if (line := self._process.stdout.readline()).endswith("\n"):
            reply: Record = json.loads(line)
            return reply
        code = self._process.wait()
        cause = f"signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"exit status {code}"
        raise ChildProcessError(f"the worker died with {cause}")

    def finish(self, timeout: float) -> None:
        """Let it end by itself: a profiler loses what a killed process has not yet handed over."""
        with suppress(subprocess.TimeoutExpired):
            self._process.communicate(timeout=timeout)
        self._process.kill()
        self._process.wait()

    def close(self) -> None:
        self._process.kill()
        with suppress(BrokenPipeError):  # of a task that it died too soon to take
            self._process.communicate()


def ordinal_of(device: str) -> int:
    return int(device.partition(":")[2] or 0)


def probe(backend: str, device: str, variables: Mapping[str, str] | None = None) -> Record:
    """The stack that `backend` would run on here. Raises `Unavailable`."""
    worker = Worker(backend, device, variables=variables)
    worker.close()
    return worker.stack
