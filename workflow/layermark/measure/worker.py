"""The process that loads a library and runs kernels. It answers one line of JSON with another."""

import faulthandler
import json
import os
import sys
import traceback
from contextlib import suppress
from pathlib import Path

from layermark.backends import backend_type
from layermark.backends.base import Backend
from layermark.core.case import kind_of
from layermark.core.errors import Unavailable
from layermark.core.result import Result, Status
from layermark.measure.process import ordinal_of
from layermark.measure.round import list_implementations, measure_round, profile_round
from layermark.store import stack
from layermark.store.records import Record, from_result, to_result, to_run


def main(name: str, device: str) -> None:
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")  # if memory runs out, kill this one
    faulthandler.enable()
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # libraries print their diagnostics

    try:
        backend = backend_type(name).on(kind_of(device), ordinal_of(device))
    except (Unavailable, AttributeError) as error:  # the latter is a missing symbol
        print(json.dumps({"unavailable": str(error)}), file=replies)
        return
    print(json.dumps({"stack": stack.describe(backend)}), file=replies)
    for line in sys.stdin:
        answer = _answer(backend, json.loads(line))
        reply = from_result(answer) if isinstance(answer, Result) else {"implementations": answer}
        print(json.dumps(reply), file=replies)


def _answer(backend: Backend, task: Record) -> Result | list[str]:
    earlier = to_result(task["earlier"]) if task["earlier"] else None
    try:
        if (run := to_run(task["run"])).options.algorithm == "all":
            return list_implementations(backend, run)
        if task["profiled"]:
            return profile_round(backend, run, earlier)
        return measure_round(backend, run, earlier, timed=task["timed"])
    except Exception as error:
        traceback.print_exc()
        return Result(Status.ERROR, f"{type(error).__name__}: {error}")
