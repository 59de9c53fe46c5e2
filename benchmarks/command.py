"""A whole command, in a fresh process."""

import os
import subprocess
import sys
import time

LAYERMARK = (sys.executable, "-m", "layermark")
UNFINISHED = (
    3  # the exit status of a benchmark that ran out of time, and goes on if it is run again
)


def cost_of(*command: str, status: int = 0) -> tuple[float, float]:
    """Seconds, and peak megabytes."""
    started = time.perf_counter()
    quiet = subprocess.DEVNULL
    process = subprocess.Popen(command, stdout=quiet, stderr=quiet)
    _, outcome, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(outcome)
    if process.returncode != status:
        sys.exit(f"{' '.join(command)[:200]} ended with status {process.returncode}")
    return time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e6
