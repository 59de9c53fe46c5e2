"""The tables of a results folder, and its machine.json."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

from layermark.analysis.sheets import Columns, read_sheet
from layermark.analysis.table import (
    COLUMNS,
    RUN_COLUMNS,
    Row,
    from_csv,
    joined,
    make_row,
    round_columns,
    sum_of_times,
    to_csv,
    widened,
    with_contender,
)
from layermark.analysis.usage import USAGE_COLUMNS
from layermark.config.matrix import Matrix
from layermark.core.case import Placement, Run
from layermark.core.errors import BadInput, Place
from layermark.core.result import Result, Status
from layermark.core.values import shorten
from layermark.measure.counters_ncu import METRICS
from layermark.store.cases import FORMAT, Store, read_versioned
from layermark.store.records import Record, from_contender, write_atomically
from layermark.workloads.source_layer import SourceLayer
from layermark.workloads.text import read_text

COUNTER_COLUMNS: Columns = {
    **{name: COLUMNS[name] for name in (*RUN_COLUMNS, "implementation")},
    **{"launch": int, "kernel": str, **dict.fromkeys(METRICS, float), "note": str},
}
# One row for each change that was tried, best first. Speed-ups are those of the whole model, and
# `measured` is empty where the change was not raced. `note` says why a change is not recommended.
ADVICE_COLUMNS: Columns = {
    **{"change": str, "how": str, "predicted": float},
    **dict.fromkeys(("measured", "measured_low", "measured_high", "output_error"), float),
    **{"recommended": bool, "note": str, "workload": str, "predicted_by": str},
}

_MOST_BYTES = 1 << 30
_STACK_KEYS = {"backend", "asked_device", "device", "libraries", "variables"}
_MISSING = Result(Status.ERROR, "its stored result is gone or unfinished; run with -R measure")


def _rows(path: Path) -> list[Row]:
    return from_csv(read_text(path, _MOST_BYTES), str(path))


def _stacks(machine: Record, path: Path) -> list[Record]:
    stacks = machine.get("stacks")
    if not isinstance(stacks, list) or not all(set(stack) >= _STACK_KEYS for stack in stacks):
        raise BadInput("does not describe the machine as Layermark does", Place(str(path)))
    return [{"contender": stack["backend"]} | stack for stack in stacks]


def _optional(path: Path, columns: Columns) -> list[Row]:
    required = [name for name in RUN_COLUMNS if name != "contender"]
    text = read_text(path, _MOST_BYTES) if path.exists() else None
    return read_sheet(text, str(path), columns, required, with_contender) if text else []


def _advice(path: Path) -> list[Row]:
    text = read_text(path, _MOST_BYTES) if path.exists() else None
    return read_sheet(text, str(path), ADVICE_COLUMNS, ["change", "recommended"]) if text else []


def write_optional(path: Path, rows: Sequence[Row], columns: Columns) -> None:
    """Without rows there is no file, not even an earlier run's."""
    if rows:
        write_atomically(path, to_csv(rows, columns))
    else:
        path.unlink(missing_ok=True)


class RaceTerms(NamedTuple):
    """What a race was run with, so that its folder gives the same verdicts later."""

    tolerance: float  # percent
    contenders: Sequence[str]  # the baseline first
    left_out: Sequence[str] = ()  # sentences on work that has no rows


def _race_terms(machine: Record, path: Path) -> RaceTerms | None:
    match machine.get("race"):
        case None:
            return None
        case {"tolerance": int() | float() as percent, "contenders": [*names], "left_out": [*said]}:
            if percent >= 0:
                return RaceTerms(percent, list(map(str, names)), list(map(str, said)))
    raise BadInput("does not describe its race as Layermark does", Place(str(path)))


@dataclass(frozen=True)
class Results:
    rows: Sequence[Row]
    stacks: Sequence[Record]  # one for each backend and device that has rows
    ceilings: Sequence[Row] = ()
    usage: Sequence[Row] = ()
    counters: Sequence[Row] = ()
    advice: Sequence[Row] = ()  # with `ADVICE_COLUMNS`
    race: RaceTerms | None = None

    @classmethod
    def collect(
        cls, matrix: Matrix, store: Store, rounds: int, unavailable: Mapping[Placement, str]
    ) -> Self:
        stacks = store.stacks()

        def row_of(run: Run, items: Sequence[SourceLayer]) -> Row:
            placement, result = run.placement, store.load(run)
            if not (result and result.is_complete(rounds)):
                reason = unavailable.get(placement)
                result = Result(Status.UNAVAILABLE, reason) if reason else _MISSING
            device_name = stacks[placement]["device"]["name"] if placement in stacks else ""
            return make_row(run, items, result, device_name)

        rows = []
        wider: set[Run] = set()  # those that have a row because a narrower one is unsupported
        for run, items in matrix.items():
            parts_us = sum_of_times([row_of(part, ()) for part in run.parts])
            for variant, implementation in store.variants(run).items():
                row = row_of(variant, items)
                if variant.case != run.case:
                    is_listed = variant in wider or replace(run, case=variant.case) in matrix
                    if is_listed or row["status"] == Status.UNSUPPORTED:
                        continue
                    wider.add(variant)
                    row["flags"] = joined([*row["flags"].split(";"), "widened"])
                row["implementation"] = row["implementation"] or implementation
                rows.append(row | {"algorithm": run.options.algorithm, "sum_of_parts_us": parts_us})
        used = {run.placement for run in matrix}
        return cls(
            rows,
            [
                {
                    **from_contender(contender),
                    "contender": contender.name,
                    "asked_device": device,
                    **stack,
                }
                for (contender, device), stack in stacks.items()
                if (contender, device) in used
            ],
        )

    @classmethod
    def read(cls, path: Path) -> Self:
        """A results folder, or a table alone, such as `bench --csv` prints."""
        if not path.exists():
            raise BadInput("there is no such results folder", Place(str(path)))
        if not path.is_dir():
            is_whole = path.name == "results.csv" and path.with_name("machine.json").exists()
            return cls.read(path.parent) if is_whole else cls(_rows(path), ())
        if not (path / "results.csv").exists():
            inner = [str(table.parent) for table in sorted(path.glob("*/results.csv"))]
            hint = f"; did you mean {shorten(inner[0])}?" if inner else ""
            raise BadInput(
                f"is not a results folder: it has no results.csv{hint}", Place(str(path))
            )
        if not (path / "machine.json").exists():
            alone = f"to read its table alone, name {path / 'results.csv'}"
            raise BadInput(f"has no machine.json; {alone}", Place(str(path)))
        machine = read_versioned(path / "machine.json")
        results = cls(
            _rows(path / "results.csv"),
            _stacks(machine, path / "machine.json"),
            _rows(path / "ceilings.csv") if (path / "ceilings.csv").exists() else (),
            _optional(path / "workloads.csv", USAGE_COLUMNS),
            _optional(path / "counters.csv", COUNTER_COLUMNS),
            _advice(path / "advice.csv"),
            race=_race_terms(machine, path / "machine.json"),
        )
        if machine["format"] < 4:
            return replace(results, rows=_with_rounds(results.rows, path))
        return results

    def write(self, folder: Path) -> None:
        write_atomically(folder / "results.csv", to_csv(*widened(self.rows)))
        write_optional(folder / "ceilings.csv", self.ceilings, COLUMNS)
        write_optional(folder / "workloads.csv", self.usage, USAGE_COLUMNS)
        self.write_machine(folder)

    def write_machine(self, folder: Path) -> None:
        machine = {"format": FORMAT, "stacks": self.stacks}
        machine |= {"race": self.race._asdict()} if self.race else {}
        write_atomically(folder / "machine.json", json.dumps(machine, indent=2) + "\n")

    def stack_of(self, row: Row) -> Record | None:
        placement = row["contender"], row["device"]
        return next(
            (s for s in self.stacks if (s["contender"], s["asked_device"]) == placement), None
        )

    @property
    def failures(self) -> list[Row]:
        return [row for row in (*self.rows, *self.ceilings) if Status(row["status"]).is_failure]


def _with_rounds(rows: Iterable[Row], folder: Path) -> list[Row]:
    """Earlier formats have in their samples alone what their table lacks about each round."""
    stored = {
        (path.parent.name, path.stem.rpartition("-")[0], result["measured_at"]): (
            round_columns(result["rounds"])
        )
        for path in folder.glob("cases/*/*.json")
        if (result := read_versioned(path).get("result"))
    }
    found = (
        (row, stored.get((row["backend"], row["case"], row["measured_at"]), {})) for row in rows
    )
    return [row | {name: row[name] or cell for name, cell in own.items()} for row, own in found]
