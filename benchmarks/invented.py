"""Results folders with invented times, to exercise reports. They measure nothing, and say so."""

import random
from collections.abc import Iterator
from pathlib import Path

from layermark import __version__
from layermark.analysis.folder import COUNTER_COLUMNS, Results
from layermark.analysis.table import Row, make_row, to_csv
from layermark.analysis.usage import usage_rows
from layermark.config.ceilings import ceiling_matrix
from layermark.config.keys import load_config
from layermark.config.matrix import Matrix, expand, uses_of
from layermark.core.case import Run
from layermark.core.contender import Contender
from layermark.core.result import Result, Status
from layermark.measure.counters_ncu import METRICS
from layermark.store.records import Record

_ERRORS = {"f32": 2e-7, "tf32": 3e-4, "f16": 2e-4, "bf16": 2e-3}
_KERNELS = 6
_NOISE = 0.02


def invent(folder: Path, config: str, gaps: float = 0.0) -> Path:
    """The folder that `config` would give. `gaps` is the share of its rows without a time."""
    folder.mkdir(parents=True, exist_ok=True)
    (path := folder / "config.yaml").write_text(config, encoding="utf-8")
    study = load_config([path], {}, path)
    matrix = expand(study.entries, study.axes, str)
    rows = list(_rows(matrix, study.rounds, random.Random(folder.name), gaps))
    ceilings = list(_rows(ceiling_matrix(matrix, study.ceilings), 1, random.Random(0), 0))
    stacks = [_stack(*placement) for placement in dict.fromkeys(run.placement for run in matrix)]
    Results(rows, stacks, ceilings, usage_rows(uses_of(study.entries, study.axes, str))).write(
        folder
    )
    if counters := [_counters(row) for row in rows if row["device"] != "cpu"]:
        (folder / "counters.csv").write_text(to_csv(counters, COUNTER_COLUMNS))
    return folder


def _rows(matrix: Matrix, rounds: int, noise: random.Random, gaps: float) -> Iterator[Row]:
    for run, items in matrix.items():
        kernels = {"all": range(_KERNELS), "heuristic": [2]}.get(run.options.algorithm, [0])
        for kernel in kernels:
            time = _microseconds(run) * (1 + kernel / 3)
            result = Result(
                Status.OK,
                rounds=tuple((time * noise.lognormvariate(0, _NOISE),) for _ in range(rounds)),
                implementation=f"invented_kernel_{kernel}",
                workspace_bytes=run.case.least_bytes >> 2 * kernel if kernel < 4 else 0,
                relative_error=_ERRORS[run.case.precision] * noise.uniform(0.5, 2),
                measured_at=str(noise.random()),
            )
            if noise.random() < gaps:
                result = Result(noise.choice([Status.UNSUPPORTED, Status.WRONG]), "invented")
            yield make_row(run, items, result, f"invented {run.options.device}")


def _microseconds(run: Run) -> float:
    case, options = run.case, run.options
    speed = (options.threads or 100) ** 0.8 * 4 / case.precision.dtype.itemsize
    least = max(case.flops / 1e5, case.least_bytes / 1e4) / speed
    waste = 1 if case.flops > 10**10 else random.Random(run.id).uniform(1.1, 3)
    return float(3 + least * waste * (1.3 if options.cache == "cold" else 1))


def _stack(contender: Contender, device: str) -> Record:
    return {
        **{
            "backend": contender.backend,
            "contender": contender.name,
            "asked_device": device,
            "variables": {},
            "layermark": __version__,
        },
        "device": {"name": f"invented {device}", "model": "none", "cores": 4},
        "libraries": {contender.backend: {"version": "1.0", "path": ""}},
        "python": {"version": "3"},
    }


def _counters(row: Row) -> Row:
    chance = random.Random(row["case"])
    return row | {"launch": 0} | {name: 100 * chance.random() ** 3 for name in METRICS}
