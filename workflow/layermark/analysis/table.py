"""The rows of results.csv."""

import math
import operator
import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, fields
from functools import lru_cache
from typing import Any

from layermark.analysis.columns import RESULT_COLUMNS
from layermark.analysis.estimate import estimate
from layermark.analysis.layer_keys import keys_of, varying_keys, with_keys
from layermark.analysis.sheets import Columns, printable, read_sheet, write_sheet
from layermark.core.case import Options, Run
from layermark.core.errors import BadInput
from layermark.core.result import Conditions, Result, Status, known_median
from layermark.core.values import choice, parse_key, real
from layermark.workloads.source_layer import SourceLayer

Row = dict[str, Any]

TIME_COLUMNS = ("median_us", "min_us", "ci_low_us", "ci_high_us", "tflops", "gb_per_s")
_READINGS = ("floor_us", "launch_us", "sm_clock_mhz", "memory_clock_mhz", "energy_uj")
COLUMNS: Mapping[str, type] = {name: each.kind for each in RESULT_COLUMNS for name in each.names}
OPTIONS = tuple(option.name for option in fields(Options))
RUN_COLUMNS = ("case", "backend", "contender", *OPTIONS)

_REQUIRED = list(COLUMNS)[: list(COLUMNS).index("implementation")]
_NEVER_EMPTY = (
    "case",
    "params",
    "layer",
    "mode",
    "backend",
    "n",
    "count",
    "rounds",
    "flops",
    "bytes",
)
_STATUS = choice(*Status)
_TIME = real("zero or more", lambda time: time >= 0)
_MISREAD = "was it edited, or saved by a spreadsheet that reads a point as a thousands mark?"


def make_row(run: Run, items: Sequence[SourceLayer], result: Result, device_name: str) -> Row:
    case, layer = run.case, run.case.layer
    row = dict.fromkeys(COLUMNS) | run_columns(run)
    row |= dict(zip(layer.shape_keys, layer.input_shape, strict=True))
    row |= {
        "name": joined(item.name for item in items),
        "count": sum(item.count for item in items),
        "layer": layer.kind,
        "params": str(layer),
        "weights": getattr(layer, "weights", ""),
        "group_size": getattr(layer, "group_size", None),
        "mode": case.mode.value,
        "precision": case.precision.value,
        "layout": case.layout.value,
        "status": result.status.value,
        "reason": _one_line(result.reason),
        "flags": joined(result.flags),
        "rounds": len(result.rounds),
        "samples": sum(map(len, result.rounds)),
        "flops": case.flops,
        "bytes": case.least_bytes,
        "implementation": result.implementation,
        "workspace_bytes": result.workspace_bytes,
        "error_ratio": rounded(result.error_ratio, 3),
        "repro": run.repro,
        "source": joined(item.source for item in items),
        "device_name": device_name,
        "measured_at": result.measured_at,
        "pairing": result.pairing,
        "deterministic": result.deterministic,
        "relative_error": rounded(result.relative_error, 3),
    }
    return (
        row
        | round_columns(result.rounds)
        | _conditions(result.conditions)
        | (_times(run, result) if result.status is Status.OK else {})
    )


def _times(run: Run, result: Result) -> Row:
    time = estimate(result.rounds)
    times = {
        "median_us": time.median,
        "min_us": min(map(min, result.rounds)),
        "ci_low_us": time.low,
        "ci_high_us": time.high,
        "tflops": run.case.flops / time.median / 1e6 if time.median else None,
        "gb_per_s": run.case.least_bytes / time.median / 1e3 if time.median else None,
    }
    flags = joined(sorted([*result.flags, "noisy" if time.is_noisy else ""]))
    return {name: rounded(value, 6) for name, value in times.items()} | {"flags": flags}


def round_columns(rounds: Sequence[Sequence[float]]) -> Row:
    medians = list(map(statistics.median, rounds))
    shares = (min(samples) / (m or 1) for samples, m in zip(rounds, medians, strict=True))
    return {
        "round_medians_us": ";".join(f"{median:.6g}" for median in medians),
        "min_over_median": ";".join(f"{share:.4g}" for share in shares),
    }


def _conditions(rounds: Sequence[Conditions]) -> Row:
    readings = {name: known_median(getattr(each, name) for each in rounds) for name in _READINGS}
    others = (each.other_processes for each in rounds if each.other_processes is not None)
    paired = [f"{each.paired_us:.6g}" if each.paired_us else "" for each in rounds]
    return {name: rounded(value, 4) for name, value in readings.items()} | {
        "paired_us": ";".join(paired).rstrip(";"),
        "other_processes": max(others, default=None),
        "throttle_reasons": joined(sorted(why for each in rounds for why in each.throttle_reasons)),
    }


def sum_of_times(rows: Sequence[Row]) -> float | None:
    times = [row["median_us"] for row in rows]
    return rounded(sum(times), 6) if times and None not in times else None


def joined(words: Iterable[str]) -> str:
    """A list in one cell. A semicolon within a word becomes a comma, so that it stays one word."""
    return ";".join(dict.fromkeys(filter(None, (_one_line(w).replace(";", ",") for w in words))))


def _one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def rounded(value: float | None, digits: int) -> float | None:
    return None if value is None else float(f"{value:.{digits}g}")


def to_csv(rows: Iterable[Mapping[Any, Any]], columns: Iterable[str] = COLUMNS) -> str:
    return write_sheet(rows, columns)


def widened(rows: Sequence[Row]) -> tuple[list[Row], Columns]:
    """The rows and columns of results.csv: `COLUMNS`, and then each layer's key that varies."""
    keys = varying_keys(rows, taken=COLUMNS)
    return [with_keys(row, keys) for row in rows], {**COLUMNS, **keys}


def from_csv(text: str, source: str) -> list[Row]:
    """Leaves out the columns that `widened` adds, since `params` has their values."""
    seen = set()

    def checked_once(row: Row) -> Row:
        row = with_contender(row)
        if (key := tuple(row[name] for name in (*RUN_COLUMNS, "implementation"))) in seen:
            raise BadInput("repeats an earlier row's run; save each measurement as its own table")
        seen.add(key)
        return _checked(row)

    rows = read_sheet(text, source, COLUMNS, _REQUIRED, checked_once)
    if extra := set().union(*rows) - COLUMNS.keys():
        keys = extra & set().union(*(keys_of(row["params"]) for row in rows))
        return [{name: cell for name, cell in row.items() if name not in keys} for row in rows]
    return rows


def with_contender(row: Row) -> Row:
    """Tables of formats 1 to 4 have backends only, each of which is a plain contender."""
    return row | {"contender": row["contender"] or row["backend"]}


def _checked(row: Row) -> Row:
    """The numbers of a row vouch for each other, which shows a decimal mark that was misread."""
    row["status"] = parse_key("status", row["status"], _STATUS)
    for name in _NEVER_EMPTY:
        if row[name] in ("", None):
            raise BadInput(f"{name} is empty")
    if (median := row["median_us"]) is None or row["status"] != "ok":
        if row["status"] == "ok" or median is not None:
            raise BadInput("an ok row must have a median_us, and any other row must not")
        return row
    paired_rounds(row)  # refuses a cell that is no list of times
    witnesses = {
        "round_medians_us": statistics.median(round_medians(row)),
        "bytes over gb_per_s": row["gb_per_s"] and row["bytes"] / row["gb_per_s"] / 1e3,
    }
    for (name, value), slack in zip(witnesses.items(), (0.001, 0.6), strict=True):
        if value and not math.isclose(median, value, rel_tol=slack, abs_tol=0.5):
            raise BadInput(f"median_us is {median:g}, but by {name} it is {value:g}; {_MISREAD}")
    if any(share > 1 for share in _listed("min_over_median", row["min_over_median"])):
        raise BadInput(f"min_over_median is above 1; {_MISREAD}")
    times = [row[name] for name in ("ci_low_us", "median_us", "ci_high_us")]
    if None not in times and times != sorted(times):
        raise BadInput(f"median_us is outside its interval; {_MISREAD}")
    return row


def round_medians(row: Row) -> list[float]:
    """Of a row with a time. Without its samples, a row of format 1 or 2 counts as one round."""
    return list(_listed("round_medians_us", row["round_medians_us"])) or [row["median_us"]]


def round_minima(row: Row) -> list[float]:
    """Empty for a row of an earlier format, without its samples."""
    medians, shares = round_medians(row), _listed("min_over_median", row["min_over_median"])
    return list(map(operator.mul, medians, shares)) if len(shares) == len(medians) else []


def paired_rounds(row: Row) -> dict[int, float]:
    """The row's time in each round in which it took turns, by the round's number."""
    cells = enumerate(row["paired_us"].split(";"))
    return {number: time for number, cell in cells for time in _listed("paired_us", cell)}


@lru_cache(1 << 16)
def _listed(column: str, cell: str) -> tuple[float, ...]:
    texts = filter(None, cell.replace(",", ".").split(";"))
    return tuple(filter(None, (parse_key(column, text, _TIME) for text in texts)))


def run_columns(run: Run) -> Row:
    return {"case": run.case.id, "backend": run.backend, "contender": run.contender.name} | asdict(
        run.options
    )
