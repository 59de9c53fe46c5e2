"""A sweep as a user starts one, on the cases that several benchmarks share."""

import csv
import os
import subprocess
import sys
import time
from collections.abc import Mapping
from pathlib import Path

from benchmarks.command import LAYERMARK

_HERE = Path(__file__).parent
CONVOLUTIONS, OTHERS = _HERE / "shapes/convolutions.txt", _HERE / "shapes/others.txt"
THREADS = 2
FORWARD = ("--mode", "forward", "--layout", "any")


def output_of(
    *command: str | Path, variables: Mapping[str, str] | None = None, folder: Path | None = None
) -> tuple[float, str]:
    """Seconds of wall time, and what it printed. A command that fails ends the benchmark."""
    environment = {**os.environ, **(variables or {})}
    paths = (_HERE.parent / "workflow", environment.get("PYTHONPATH"))
    environment["PYTHONPATH"] = os.pathsep.join(map(str, filter(None, paths)))
    started = time.perf_counter()
    done = subprocess.run(command, env=environment, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        named = " ".join(map(str, command))[:200]
        said = (done.stdout + done.stderr)[-2000:]
        sys.exit(f"{named} ended with status {done.returncode}:\n{said}")
    return time.perf_counter() - started, done.stdout


def bench(
    source: Path, *flags: str, variables: Mapping[str, str] | None = None
) -> tuple[float, list[dict[str, str]]]:
    """The seconds and the rows of `layermark bench` on oneDNN. Every row must be verified."""
    command = (*LAYERMARK, "bench", source, "--backend", "onednn", "--threads", str(THREADS))
    seconds, text = output_of(*command, *flags, "--cache", "hot", "--csv", variables=variables)
    rows = list(csv.DictReader(text.splitlines()))
    for row in rows:
        if row["status"] != "ok":
            sys.exit(f"{row['case']} is {row['status']}: {row['reason']}")
    return seconds, rows
