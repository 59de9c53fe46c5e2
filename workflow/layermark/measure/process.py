"""A worker as its supervisor sees it: a process that may answer, die or hang."""

import json
import math
import os
import re
import select
import signal
import subprocess
import sys
import time
from collections.abc import Collection, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path

from layermark.core.case import Run
from layermark.core.contender import Contender
from layermark.core.errors import BadInput, Unavailable
from layermark.core.result import Result, Status
from layermark.measure.environment import tuning_variables, worker_environment
from layermark.measure.protocol import Answer, Task, Turn, to_reply
from layermark.store.records import Record

LAUNCHER = Path(__file__).parents[1] / "launch.py"
MOST_KILLS = 3  # in a row, of workers with the same task
_LOADING_SECONDS = 300  # CUDA's libraries can be slow to come over a network file system
_POLL_SECONDS = 1.0
_FROM_OUTSIDE = (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


class OutOfTime(Exception):
    """The caller's deadline came before the worker's answer. It says nothing of the case."""


@dataclass
class Worker:
    """Creating one starts its process, and `stack()` waits until it has loaded its library."""

    contender: Contender
    device: str
    threads: int | None = None
    variables: Mapping[str, str] = field(default_factory=dict)
    cpus: Collection[int] = ()  # if there are any, it is pinned to them, and stopped while idle
    deadline: float = math.inf  # by time.monotonic()

    def __post_init__(self) -> None:
        self._environment = worker_environment(self.contender, self.threads, self.variables)
        self._stack: Record | None = None
        self._greeted: Record | None = None
        self._start()

    def _start(self) -> None:
        python = self.contender.python or sys.executable
        pinning = {"OMP_PROC_BIND": "true"} if self.cpus else {}
        try:
            self._process = subprocess.Popen(
                [python, "-P", LAUNCHER, "worker", self.contender.backend, self.device],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=pinning | self._environment,
                text=True,
                start_new_session=True,  # Ctrl-C is for the supervisor: it is no crash of a case
            )
        except OSError as error:
            raise Unavailable(f"{python} cannot be started: {error.strerror}") from None
        if self.cpus:
            with suppress(ProcessLookupError):
                os.sched_setaffinity(self._process.pid, self.cpus)

    def stack(self) -> Record:
        """What it runs on. Raises `Unavailable`."""
        if self._stack is None:
            greeting = self._greeted = self._greeted or self._greeting()
            if "unavailable" in greeting:
                self.close()
                raise Unavailable(greeting["unavailable"])
            if "bad_input" in greeting:  # a user's kernel
                self.close()
                raise BadInput(greeting["bad_input"])
            variables = tuning_variables(self.contender, self._environment)
            self._stack = greeting["stack"] | {"variables": variables}
            self._pause()
        return self._stack

    def _greeting(self, kills_left: int = MOST_KILLS - 1) -> Record:
        try:
            return self._receive(_LOADING_SECONDS)
        except (TimeoutError, ChildProcessError) as error:
            if self.was_killed and kills_left:
                self._start()
                return self._greeting(kills_left - 1)
            needs = ". A contender's Python must be 3.11 or newer, with NumPy and ml_dtypes"
            problem = f"while loading the library, {error}"
            return {"unavailable": problem + needs * bool(self.contender.python)}

    @property
    def was_killed(self) -> bool:
        """By a person or a scheduler, it seems: no fault in a library raises these signals."""
        return -(self._process.returncode or 0) in _FROM_OUTSIDE

    def begin(self, task: Task, timeout: float) -> Answer | Turn:
        """Its answer or, if the task takes turns, an empty turn that says that it is ready."""
        self.stack()
        self._oom_kills = _oom_kills()
        return self._ask(task.record(), timeout)

    def take_turn(self, timeout: float) -> Answer | Turn:
        return self._ask({"turn": True}, timeout)

    def end_turns(self, timeout: float) -> Answer | Turn:
        """Its answer, once it has verified its outputs; or a turn, if it tries another kernel."""
        return self._ask({"turn": False}, timeout)

    def profile(self, run: Run, earlier: Result | None, timeout: float) -> Result:
        result = self.begin(Task(run, earlier, "profile"), timeout)
        assert isinstance(result, Result)
        return result

    def _ask(self, message: Record, timeout: float) -> Answer | Turn:
        with suppress(BrokenPipeError):  # reported as a death below
            print(json.dumps(message), file=self._process.stdin, flush=True)
        if self.cpus:
            self._signal(signal.SIGCONT)
        try:
            return to_reply(self._receive(timeout))
        except TimeoutError as error:
            return Result(Status.TIMEOUT, str(error))
        except ChildProcessError as error:
            if self._process.returncode == -signal.SIGKILL and _oom_kills() != self._oom_kills:
                return Result(Status.OUT_OF_MEMORY, "the system killed the worker to free memory")
            return Result(Status.CRASHED, str(error))
        finally:
            self._pause()

    def _pause(self) -> None:
        """OpenMP's threads spin after a call, and would take the cores from the next turn."""
        if self.cpus and self._process.returncode is None:
            self._signal(signal.SIGSTOP)
            os.waitid(os.P_PID, self._process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)

    def _signal(self, number: int) -> None:
        """To the worker, and to any process that its kernel has started."""
        if self._process.returncode is None:
            os.killpg(self._process.pid, number)

    def _receive(self, timeout: float) -> Record:
        assert self._process.stdout
        waiting = select.poll()
        waiting.register(self._process.stdout, select.POLLIN)
        # Counted in steps, so that the time for which a scheduler suspends the job is one step.
        left = timeout
        while True:
            step = max(0, min(left, _POLL_SECONDS, self.deadline - time.monotonic()))
            if waiting.poll(1000 * step):
                break
            if time.monotonic() >= self.deadline:
                raise OutOfTime
            if not left:
                raise TimeoutError(f"the worker gave no answer in {timeout:g} s")
            left -= step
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
        self._signal(signal.SIGKILL)
        self._process.wait()
        for pipe in (self._process.stdin, self._process.stdout):
            with suppress(BrokenPipeError):  # of a task that it died too soon to take
                assert pipe
                pipe.close()


def _oom_kills() -> list[str]:
    statistics = Path("/proc/vmstat")
    return re.findall(r"oom_kill \d+", statistics.read_text()) if statistics.exists() else []


def probe(contender: Contender, device: str, variables: Mapping[str, str] | None = None) -> Record:
    """The stack that `contender` would run on here. Raises `Unavailable`."""
    with closing(Worker(contender, device, variables=variables or {})) as worker:
        return worker.stack()
