"""The workflow's measuring job: a plan of runs in, results into the store, and a receipt out."""

import json
import os
import sys
from collections.abc import Iterable
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

from layermark.core.case import Run
from layermark.core.errors import BadInput, show_notes
from layermark.core.schedule import Schedule
from layermark.devices.host import usable_cores
from layermark.measure.progress import Display
from layermark.measure.supervisor import supervise
from layermark.store.cases import Store
from layermark.store.receipt import write_receipt
from layermark.store.records import DAMAGE, file_trouble, to_run


def open_store(folder: str | Path, token: str | Path, retry_token: str | Path) -> Store:
    return Store(Path(folder), Path(token).read_text(), Path(retry_token).read_text())


def with_cores(runs: Iterable[Run], cores: int | None) -> list[Run]:
    """A plan for a cluster leaves `threads: all` open."""

    def settled(run: Run) -> Run:
        is_open = run.options.device == "cpu" and not run.options.threads
        return replace(run, options=replace(run.options, threads=cores)) if is_open else run

    return list(dict.fromkeys(map(settled, runs)))


def main(plan_file: str, token: str, retry_token: str, receipt: str) -> None:
    try:
        _measure(Path(plan_file), token, retry_token, Path(receipt))
    except (BadInput, OSError) as error:
        problem = file_trouble(error) if isinstance(error, OSError) else error
        # The summary shows it from the log, which may be on the very disk that is full.
        for stream in (1, 2) if isinstance(error, OSError) else (2,):
            with suppress(OSError):
                os.write(stream, os.fsencode(f"error: on {os.uname().nodename}, {problem}\n"))
        sys.exit(2)


def _measure(plan_file: Path, token: str, retry_token: str, receipt: Path) -> None:
    try:
        plan = json.loads(plan_file.read_bytes())
        os.environ.update(plan["variables"])
        runs = with_cores(map(to_run, plan["runs"]), usable_cores())
        store, schedule = (
            open_store(plan["folder"], token, retry_token),
            Schedule(**plan["schedule"]),
        )
    except DAMAGE:
        raise BadInput(f"{plan_file} is damaged; run again, which writes it anew") from None
    show_notes(sys.stdout)  # standard error is the job's log
    with closing(Display(sys.stdout)) as display:
        write_receipt(receipt, store, runs, supervise(runs, store, schedule, display.tell))
