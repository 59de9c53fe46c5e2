"""The parts that verify kernels: a backend's conformance, and the cases that are in doubt.

python -m benchmarks.gpu_check.verify conformance|doubts DEVICE BACKEND... --out DIR --seconds S
"""

import shutil
import sys
import time
from argparse import ArgumentParser
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from benchmarks.command import UNFINISHED
from benchmarks.gpu_check.doubts import DOUBTS, REHEARSED, Doubt
from benchmarks.markdown import print_table
from layermark.analysis.folder import Results
from layermark.analysis.summary import failure_lines, tally
from layermark.cli._terminal import tell
from layermark.config.matrix import Matrix
from layermark.core.schedule import Schedule
from layermark.pipeline.conformance import conformance_matrix
from layermark.pipeline.direct import Measurement
from layermark.store.cases import Store

_CASE_SECONDS = 80


def _measure(matrix: Matrix, out: Path, schedule: Schedule) -> tuple[Results, int]:
    """Goes on from what `out` holds. Also returns how many runs have not been reached."""
    measurement = Measurement(matrix, Store(out), {})
    measurement.take(schedule, tell)
    (results := measurement.results()).write(out)
    stored = measurement.store
    unreached = sum(not all(map(stored.load, stored.variants(run))) for run in matrix)
    if any(row["status"] == "unavailable" for row in results.rows):
        unreached = 0  # more time would not help
    if not unreached:  # a file for each case is too many to commit, and the table has it all
        shutil.rmtree(out / "cases", ignore_errors=True)
    return results, unreached


def conformance(device: str, backend: str, out: Path, deadline: float, limit: int | None) -> int:
    matrix = dict(islice(conformance_matrix(backend, device=device).items(), limit))
    schedule = Schedule(rounds=1, timeout=_CASE_SECONDS, timed=False, deadline=deadline)
    results, unreached = _measure(matrix, out, schedule)
    print(*failure_lines(results.failures), sep="\n")
    print(f"Cases: {tally(row['status'] for row in results.rows)}. Not reached: {unreached}.")
    return UNFINISHED if unreached else int(bool(results.failures))


def doubts(device: str, chosen: Sequence[Doubt], out: Path, deadline: float) -> int:
    answers = {}
    for doubt in chosen:
        if not (answer := out / doubt.name / "answer.txt").exists() and time.monotonic() < deadline:
            schedule = Schedule(rounds=1, timeout=_CASE_SECONDS, deadline=deadline)
            results, unreached = _measure(doubt.matrix(device), answer.parent, schedule)
            if not unreached:
                answer.write_text(doubt.answer(results.rows), encoding="utf-8")
        answers[doubt] = answer.read_text(encoding="utf-8") if answer.exists() else "not reached"
    print_table(
        ("Folder", "Question", "Answer"), [(d.name, d.question, answers[d]) for d in chosen]
    )
    if "not reached" in answers.values():
        return UNFINISHED
    return int(not all(answer.startswith("yes") for answer in answers.values()))


def main(arguments: Sequence[str]) -> int:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("conformance", "doubts"))
    parser.add_argument("device")
    parser.add_argument("backends", nargs="+")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seconds", type=float, required=True)
    parser.add_argument("--limit", type=int, help="take only the first so many")
    given = parser.parse_args(arguments)
    deadline = time.monotonic() + given.seconds
    if given.what == "conformance":
        return conformance(given.device, given.backends[0], given.out, deadline, given.limit)
    chosen = [doubt for doubt in (*DOUBTS, REHEARSED) if set(doubt.backends) <= set(given.backends)]
    return doubts(given.device, chosen[: given.limit], given.out, deadline)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
