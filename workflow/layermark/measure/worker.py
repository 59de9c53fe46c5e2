"""The process that loads a library and runs kernels. `protocol.py` has what it is told."""

import faulthandler
import json
import os
import platform
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from layermark import __version__
from layermark.backends import backend_type
from layermark.backends.base import Backend
from layermark.backends.kernel import KernelError
from layermark.backends.search import DeviceLost
from layermark.core.case import kind_of, ordinal_of
from layermark.core.errors import BadInput, Unavailable
from layermark.core.result import Result, Status
from layermark.measure.protocol import Answer, Task, Turn, from_reply
from layermark.measure.round import list_implementations, measure_with, profile_round, timer_for
from layermark.measure.timer import time_in_turns, time_kernel, time_once
from layermark.store.records import Record


def main(name: str, device: str) -> None:
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")  # if memory runs out, kill this one
    faulthandler.enable()
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # libraries print their diagnostics
    tasks = os.fdopen(os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # a user's kernel must not read a task
    sys.stdout = sys.stderr  # whose lines are not held back, and so lost when a worker is killed

    def send(record: Record) -> None:
        replies.write(json.dumps(record) + "\n")

    def next_turn(last: Turn) -> bool:
        send(from_reply(last))
        return bool(json.loads(tasks.readline())["turn"])

    try:
        backend = backend_type(name).on(kind_of(device), ordinal_of(device))
    except (Unavailable, AttributeError) as error:  # the latter is a missing symbol
        send({"unavailable": str(error)})
        return
    except BadInput as error:
        send({"bad_input": str(error)})
        return
    send({"stack": describe(backend)})
    for line in tasks:
        send(from_reply(_answer(backend, json.loads(line), next_turn)))


def describe(backend: Backend) -> Record:
    """Its stack: the device, the libraries and the interpreter."""
    return {
        "device": backend.device.describe(),
        "libraries": {name: library._asdict() for name, library in backend.libraries.items()},
        "system": platform.platform(),
        "python": {"version": platform.python_version(), "path": sys.executable},
        "numpy": np.__version__,
        "layermark": __version__,
        **backend.describe(),
    }


def _answer(backend: Backend, record: Record, next_turn: Callable[[Turn], bool]) -> Answer:
    try:
        task = Task.from_record(record)
        if task.run.options.algorithm == "all":
            return list_implementations(backend, task.run)
        if task.timing == "profile":
            return profile_round(backend, task.run, task.earlier)
        alone = partial(time_kernel, partners=task.partners)
        in_turns = partial(time_in_turns, next_turn=next_turn, partners=task.partners)
        timer = timer_for(in_turns if task.timing == "turns" else alone, task.earlier)
        timer = time_once if task.timing == "once" else timer
        return measure_with(timer, backend, task.run, task.earlier, failed=task.failed)
    except KernelError as error:
        print(error.traceback, end="", file=sys.stderr)
        return Result(Status.ERROR, str(error))
    except DeviceLost as error:
        traceback.print_exc()
        return Result(Status.ERROR, str(error), implementation=error.culprit)
    except Exception as error:
        traceback.print_exc()
        return Result(Status.ERROR, f"{type(error).__name__}: {error}")
