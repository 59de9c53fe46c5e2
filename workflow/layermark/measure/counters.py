"""The workflow's profiling job: a plan of timed runs in, and their kernels' counters out."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from layermark.core.case import Run
from layermark.core.errors import Unavailable
from layermark.measure.counters_ncu import command, read_launches
from layermark.measure.process import LAUNCHER
from layermark.store.records import Record, to_run, write_atomically

_NO_NCU = (
    "Nsight Compute's `ncu` is not on PATH. Install Nsight Compute, which comes with the CUDA "
    "toolkit, or add its folder to PATH"
)
_NOT_PERMITTED = (
    "this user is not permitted to read the GPU's counters (ERR_NVGPUCTRPERM). An administrator "
    "can allow it by loading the nvidia module with NVreg_RestrictProfilingToAdminUsers=0; "
    "a container needs --cap-add SYS_ADMIN"
)


def main(plan_file: str, receipt: str) -> None:
    plan = json.loads(Path(plan_file).read_text())
    os.environ.update(plan["variables"])
    runs = [to_run(task["run"]) for task in plan["tasks"]]
    answer: Record = {"rows": {}, "refusal": None}
    try:
        for cache in sorted({run.options.cache for run in runs}):  # ncu has one setting for all
            alike = [run for run in runs if run.options.cache == cache]
            answer["rows"] |= _collect(plan_file, cache, alike)
    except Unavailable as error:
        answer["refusal"] = str(error)  # told once, by the job that gathers all receipts
    write_atomically(Path(receipt), json.dumps(answer))


def _collect(plan_file: str, cache: str, runs: list[Run]) -> dict[str, list[Record]]:
    """Each run's launches, or else one row that says why it has none."""
    log, printed, outcome = _under_ncu(plan_file, cache)
    lines = f"{printed}\n{log}".splitlines()
    errors = " ".join(dict.fromkeys(line for line in lines if line.startswith("==ERROR==")))
    launches = list(read_launches(log))
    if "ERR_NVGPUCTRPERM" in errors:
        raise Unavailable(_NOT_PERMITTED)
    if not outcome or (errors and not launches):
        raise Unavailable(f"ncu failed: {errors or printed.strip()[-500:]}")
    if outcome["refusal"]:
        raise Unavailable(outcome["refusal"])

    def rows_of(run: Run) -> list[Record]:
        if failure := outcome["failures"].get(run.id):
            return [{"note": failure}]
        own = (row for ranges, row in launches if run.id in ranges)
        rows = [{"launch": number, **row} for number, row in enumerate(own, 1)]
        return rows or [{"note": errors or "ncu saw no kernel launch"}]

    return {run.id: rows_of(run) for run in runs}


def _under_ncu(plan_file: str, cache: str) -> tuple[str, str, Record | None]:
    """ncu's log, all else that was printed, and the outcome if the program got to its end."""
    if not (ncu := shutil.which("ncu")):
        raise Unavailable(_NO_NCU)
    with TemporaryDirectory(prefix="layermark-") as folder:
        log, outcome = Path(folder, "log"), Path(folder, "outcome")
        program = [sys.executable, "-P", str(LAUNCHER), "profiling", plan_file, cache, str(outcome)]
        printed = subprocess.run(
            [*command(ncu, cache, Path(folder), log), *program],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=os.environ | {"LC_ALL": "C"},  # or a comma might be a decimal point
            errors="replace",
        ).stdout
        logged = log.read_text(errors="replace") if log.exists() else ""
        print(printed, logged, file=sys.stderr)  # the job's log
        return logged, printed, json.loads(outcome.read_text()) if outcome.exists() else None
