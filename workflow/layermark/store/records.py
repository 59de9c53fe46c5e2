"""Runs and results as JSON, for the store and for the pipe to a worker."""

import errno
import math
import os
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import Any

from layermark.core.axes import Layout, Mode, Precision
from layermark.core.case import Case, Options, Run
from layermark.core.contender import Contender
from layermark.core.result import Conditions, Result, Status
from layermark.layers import parse_layer

Record = dict[str, Any]

# What reading a record raises if it is cut short, is not text, or has another shape.
DAMAGE = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)
_COMPANY = ("may_widen", "must_flush")  # the last fields of a run


def from_contender(contender: Contender) -> Record:
    """A plain backend is stored as its name alone, as in every format."""
    own = {f.name: value for f in fields(contender)[1:] if (value := getattr(contender, f.name))}
    lists = {key: list(map(list, value)) for key, value in own.items() if isinstance(value, tuple)}
    return {"backend": contender.backend} | ({"settings": own | lists} if own else {})


def to_contender(record: Record) -> Contender:
    own = record.get("settings", {})
    pairs = {key: tuple(map(tuple, value)) for key, value in own.items() if isinstance(value, list)}
    return Contender(record["backend"], **own | pairs)


def from_run(run: Run) -> Record:
    case = run.case
    axes = {"mode": case.mode, "precision": case.precision, "layout": case.layout}
    return {
        "layer": str(case.layer),
        **axes,
        **from_contender(run.contender),
        "options": dict(vars(run.options)),
        **{name: True for name in _COMPANY if getattr(run, name)},
    }


def to_run(record: Record) -> Run:
    axes = Mode(record["mode"]), Precision(record["precision"]), Layout(record["layout"])
    case = Case(parse_layer(record["layer"]), *axes)
    company = (name in record for name in _COMPANY)
    return Run(case, to_contender(record), Options(**record["options"]), *company)


def from_result(result: Result) -> Record:
    infinite = result.error_ratio == math.inf  # JSON has no such number
    return vars(result) | {
        "error_ratio": "inf" if infinite else result.error_ratio,
        "conditions": list(map(vars, result.conditions)),
    }


def to_result(record: Record) -> Result:
    ratio = record["error_ratio"]
    restored: Record = {
        "status": Status(record["status"]),
        "rounds": tuple(map(tuple, record["rounds"])),
        "flags": tuple(record["flags"]),
        "ranking": tuple(map(tuple, record.get("ranking", ()))),
        "verified": tuple(record["verified"]),
        "error_ratio": None if ratio is None else float(ratio),
        "conditions": tuple(
            Conditions(**each | {"throttle_reasons": tuple(each["throttle_reasons"])})
            for each in record.get("conditions", ())  # format 1 has none
        ),
    }
    return Result(**record | restored)


def write_atomically(path: Path, text: str) -> None:
    """A reader, or a run after a kill, finds the old file or the new one and never a part."""
    _beside(path, text).replace(path)


def write_once(path: Path, text: str) -> None:
    """Of writers that race, on whatever nodes, the first one's file stands."""
    partial = _beside(path, text)
    try:
        path.hardlink_to(partial)
    except OSError:  # it exists, or this file system has no links
        with suppress(FileExistsError), path.open("x", encoding="utf-8") as file:
            file.write(text)
    partial.unlink()


def _beside(path: Path, text: str) -> Path:
    partial = path.with_name(f".{path.name}.{os.uname().nodename}.{os.getpid()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.write_text(text, encoding="utf-8")
    except OSError as error:
        with suppress(OSError):
            partial.unlink()
        raise OSError(error.errno, error.strerror, str(path)) from None
    return partial


def file_trouble(error: OSError) -> str:
    """A full disk, say, with what to do about it."""
    is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
    cause = f"{error.filename}: {error.strerror}" if error.filename else error.strerror or error
    return f"{cause}. {'Free some space' if is_full else 'Mend that'}, and run again"
