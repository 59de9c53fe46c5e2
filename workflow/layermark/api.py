"""The public Python API. Everything else in the package may change between releases."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from layermark.analysis.advice import MAX_ERROR
from layermark.analysis.comparison import COMPARISON_COLUMNS, Comparison
from layermark.analysis.folder import ADVICE_COLUMNS, Results
from layermark.analysis.paired import MOST_ROUNDS
from layermark.analysis.sheets import Columns
from layermark.analysis.speedup import TOLERANCE, parse_tolerance
from layermark.analysis.table import Row, widened
from layermark.config.axes import SPELLINGS
from layermark.core.errors import BadInput
from layermark.core.schedule import Schedule
from layermark.core.values import parse_key, shorten, spell, suggestion
from layermark.pipeline.advise import advisor
from layermark.pipeline.direct import BenchRequest, schedule_of
from layermark.pipeline.function_objects import contender_of
from layermark.pipeline.race import MAX_TIME, parse_max_time, run_race
from layermark.runtimes import TorchModel
from layermark.workloads.sources import parse_dims

__all__ = ["BadInput", "advise", "bench", "compare", "race", "read_results"]


def bench(
    *sources: object,
    rounds: int = Schedule.rounds,
    timeout: float = Schedule.timeout,
    run_mode: str | None = None,
    dims: Mapping[str, int] | None = None,
    conversions: bool = False,
    inputs: str | os.PathLike[str] | None = None,
    **axes: Any,
) -> pd.DataFrame:
    """Measure as `layermark bench` does. Each axis is one value or a list of them.

    A source is a name, a path, or a PyTorch model: `(module, example_inputs)`, an
    `ExportedProgram`, or a function that returns one of those. A backend is a name, or your own
    kernel: `"mine.py:softmax"`, or the function itself.
    """
    schedule = schedule_of(rounds=rounds, timeout=timeout)
    request = _request(sources, axes, run_mode, dims, conversions, inputs)
    return _frame(*widened(request.measure(schedule, tell=lambda _: None).rows))


def race(
    *sources: object,
    contenders: Sequence[str | Callable[..., Any]],
    tolerance: float = TOLERANCE,
    max_time: float = MAX_TIME,
    out: str | os.PathLike[str] | None = None,
    rounds: int = MOST_ROUNDS,
    timeout: float = Schedule.timeout,
    run_mode: str | None = None,
    dims: Mapping[str, int] | None = None,
    conversions: bool = False,
    inputs: str | os.PathLike[str] | None = None,
    **axes: Any,
) -> pd.DataFrame:
    """The rows of `layermark race --csv`. The first of `contenders` is the baseline."""
    if isinstance(contenders, str) or callable(contenders) or {"backend", "backends"} & set(axes):
        raise BadInput('name the contenders in a list, as in contenders=["onednn", "torch"]')
    limits = (
        parse_tolerance(spell(tolerance)),
        parse_key("max_time", spell(max_time), parse_max_time),
    )
    schedule = schedule_of(rounds=rounds, timeout=timeout)
    request = _request(sources, axes, run_mode, dims, conversions, inputs, contenders)
    outcome = run_race(request, schedule, *limits, lambda _: None, Path(out) if out else None)
    return _frame(outcome.rows, COMPARISON_COLUMNS)


def advise(
    model: object,
    *,
    dims: Mapping[str, int] | None = None,
    inputs: str | os.PathLike[str] | None = None,
    device: str | None = None,
    threads: int | None = None,
    batch_size: int | None = None,
    backend: str | None = None,
    tolerance: float = TOLERANCE,
    max_error: float = MAX_ERROR,
    max_time: float = advisor.MAX_TIME,
) -> pd.DataFrame:
    """The rows of `layermark advise --csv`, best first. `model` is a source, as for `bench`."""
    limits = advisor.limits_of(spell(tolerance), spell(max_error), spell(max_time))
    axes = {"device": device, "threads": threads, "batch_size": batch_size, "backend": backend}
    entries = _request([model], axes, None, dims, False, inputs).entries
    found = advisor.advise_on(entries, *limits, lambda _: None)
    return _frame([row for advice in found for row in advice.rows], ADVICE_COLUMNS)


def _request(
    sources: Sequence[object],
    axes: Mapping[str, Any],
    run_mode: str | None,
    dims: Mapping[str, int] | None,
    conversions: bool,
    inputs: str | os.PathLike[str] | None,
    rivals: Sequence[str | Callable[..., Any]] = (),
) -> BenchRequest:
    flags = {}
    for name, values in axes.items():
        if name not in SPELLINGS:
            raise BadInput(f"there is no axis {shorten(name)}; {suggestion(name, SPELLINGS)}")
        listed = values if isinstance(values, list | tuple | range) else [values]
        flags[name] = [_spelled(value) for value in listed if value is not None]
    sizes = parse_dims({name: spell(size) for name, size in (dims or {}).items()})
    texts = list(map(_spelled, rivals))
    npz = None if inputs is None else os.fspath(inputs)
    return BenchRequest(map(_source, sources), flags, run_mode, sizes, conversions, texts, npz)


def read_results(folder: str | os.PathLike[str]) -> pd.DataFrame:
    """The rows of a results folder, written by this release or an earlier one."""
    return _frame(*widened(Results.read(Path(folder)).rows))


def compare(
    old: str | os.PathLike[str], new: str | os.PathLike[str], *, tolerance: float = TOLERANCE
) -> pd.DataFrame:
    """The rows of `layermark compare --csv`, for two results folders."""
    sides = Results.read(Path(old)), Results.read(Path(new))
    return _frame(Comparison(*sides, parse_tolerance(spell(tolerance))).rows, COMPARISON_COLUMNS)


def _spelled(value: object) -> str:
    return contender_of(value) if callable(value) else spell(value)


def _source(given: object) -> str | TorchModel:
    return os.fspath(given) if isinstance(given, str | os.PathLike) else TorchModel(objects=given)


def _frame(rows: Sequence[Row], columns: Columns) -> pd.DataFrame:
    types = {str: "string", int: "Int64", float: "float64", bool: "boolean"}
    table = pd.DataFrame(list(rows), columns=None if rows else list(columns), dtype=object)
    # The FLOPs of an absurd layer can overflow an integer column.
    wanted = {name: types[kind] for name, kind in columns.items()} | {"flops": "float64"}
    return table.astype({name: kind for name, kind in wanted.items() if name in table})
