"""Running a race: rounds in turns, until every case is decided or the time is up."""

import shutil
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from layermark.analysis.comparison import COMPARISON_COLUMNS
from layermark.analysis.folder import RaceTerms
from layermark.analysis.paired import MOST_ROUNDS
from layermark.analysis.race import Race
from layermark.analysis.rows import key_of
from layermark.analysis.table import RUN_COLUMNS, run_columns, to_csv
from layermark.config.ceilings import ceiling_matrix
from layermark.config.matrix import Matrix
from layermark.core.case import Run
from layermark.core.errors import BadInput, Place, writing_to
from layermark.core.schedule import Schedule
from layermark.core.values import real
from layermark.pipeline.direct import BenchRequest, Measurement, measure_now, measuring
from layermark.store.records import write_atomically

MAX_TIME = 120.0  # seconds
parse_max_time = real("seconds, above 0 and up to a week", lambda seconds: 0 < seconds <= 604_800)
_VERDICTS = "race.csv"
_CEILING_ROUNDS = 3


def run_race(
    request: BenchRequest,
    schedule: Schedule,
    tolerance: float,
    max_time: float,
    tell: Callable[[str], None],
    out: Path | None = None,
    *,
    with_ceilings: bool = False,
) -> Race:
    """The first contender is the baseline. No case takes more than `schedule.rounds`."""
    if len(names := request.contender_names()) < 2:
        raise BadInput("a race needs two contenders or more, as in --with onednn --with torch")
    if with_ceilings and not out:
        raise BadInput("--ceilings are for the roofline of a results folder: add --out DIR")
    _check_runs(matrix := request.matrix())
    if out:
        _check_folder(out)
    with measuring(matrix, request.libraries(matrix)) as measurement:
        # The clock starts once the libraries are on this machine.
        rounds, deadline = min(schedule.rounds, MOST_ROUNDS), time.monotonic() + max_time
        schedule = replace(schedule, rounds=rounds, deadline=deadline)
        _take_until_decided(measurement, names, schedule, tolerance, tell)
        results = replace(measurement.results(), usage=request.usage())
        unreached = len(matrix) - sum("widened" not in row["flags"] for row in results.rows)
        late = (
            f"Incomplete: the time ran out with {unreached:,} of {len(matrix):,} rows unmeasured."
        )
        if with_ceilings:
            roofs, brief = ceiling_matrix(matrix, True), replace(schedule, rounds=_CEILING_ROUNDS)
            ceilings = measure_now(roofs, brief, tell, measurement.variables).rows
            results = replace(results, ceilings=ceilings)
        terms = RaceTerms(tolerance, names, [late] * bool(unreached))
        race = Race.of(replace(results, race=terms), *terms)
        if out:
            _save(race, measurement.store.folder, out)
    return race


def _take_until_decided(
    measurement: Measurement,
    contenders: Sequence[str],
    schedule: Schedule,
    tolerance: float,
    tell: Callable[[str], None],
) -> None:
    def undecided() -> list[Run]:
        duels = Race.of(measurement.results(), tolerance, contenders).duels
        pairs = (pair for duel in duels for pair in duel.undecided())
        rows = (row for pair in pairs for row in pair.times or ())
        variants = (each for run in measurement.matrix for each in measurement.store.variants(run))
        runs = {key_of(run_columns(run), *RUN_COLUMNS): run for run in variants}
        return list(dict.fromkeys(runs[key_of(row, *RUN_COLUMNS)] for row in rows))

    measurement.take(schedule, tell, undecided)


def _check_runs(matrix: Matrix) -> None:
    if len(devices := sorted({run.options.device for run in matrix})) > 1:
        raise BadInput(
            f"contenders take turns on one device, and these would run on {' and '.join(devices)}. "
            "Name one with --device, or compare devices with `layermark bench`"
        )
    if any(run.options.algorithm == "all" for run in matrix):
        raise BadInput(
            "a race takes one algorithm for each contender, not all: write, say, "
            '--with cudnn --with "cudnn algorithm=winograd"'
        )


def _check_folder(out: Path) -> None:
    """Before the race, so that no time is spent on results that could not be kept."""
    with writing_to(out):
        out.mkdir(parents=True, exist_ok=True)
    holds_results = any((out / name).exists() for name in ("results.csv", "cases", "stacks"))
    if holds_results and not (out / _VERDICTS).exists():
        raise BadInput("holds results that are not a race's; name another folder", Place(str(out)))


def _save(race: Race, store: Path, out: Path) -> None:
    """An ordinary results folder, with the verdicts beside it. It replaces an earlier race's."""
    with writing_to(out):
        write_atomically(out / _VERDICTS, to_csv(race.rows, COMPARISON_COLUMNS))
        for name in ("cases", "stacks"):
            shutil.rmtree(out / name, ignore_errors=True)
        shutil.copytree(store, out, dirs_exist_ok=True, copy_function=shutil.copyfile)
        race.results.write(out)
