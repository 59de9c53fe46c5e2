"""The tables of a results folder: results.csv and machine.json."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from layermark.analysis.table import Row, from_csv, make_row, to_csv
from layermark.core.case import Placement
from layermark.core.result import Result, Status
from layermark.measure.records import Record, write_atomically
from layermark.measure.store import FORMAT, Store, read_versioned
from layermark.workloads.matrix import Matrix
from layermark.workloads.text import read_text

_MOST_BYTES = 1 << 30
_MISSING = Result(Status.ERROR, "its stored result is gone or unfinished; run with -R measure")


@dataclass(frozen=True)
class Results:
    rows: Sequence[Row]
    stacks: Sequence[Record]  # one for each backend and device that has rows

    @classmethod
    def collect(
        cls, matrix: Matrix, store: Store, rounds: int, unavailable: Mapping[Placement, str]
    ) -> Self:
        stacks, rows = store.stacks(), []
        for run, items in matrix.items():
            placement, result = run.placement, store.load(run)
            if not (result and result.is_complete(rounds)):
                reason = unavailable.get(placement)
                result = Result(Status.UNAVAILABLE, reason) if reason else _MISSING
            device_name = stacks[placement]["device"]["name"] if placement in stacks else ""
            rows.append(make_row(run, items, result, device_name))
        used = {run.placement for run in matrix}
        return cls(
            rows,
            [
                {"backend": backend, "asked_device": device, **stack}
                for (backend, device), stack in stacks.items()
                if (backend, device) in used
            ],
        )

    @classmethod
    def read(cls, folder: Path) -> Self:
        stacks = read_versioned(folder / "machine.json")["stacks"]
        path = folder / "results.csv"
        return cls(from_csv(read_text(path, _MOST_BYTES), str(path)), stacks)

    def write(self, folder: Path) -> None:
        write_atomically(folder / "results.csv", to_csv(self.rows))
        self.write_machine(folder)

    def write_machine(self, folder: Path) -> None:
        machine = {"format": FORMAT, "stacks": self.stacks}
        write_atomically(folder / "machine.json", json.dumps(machine, indent=2) + "\n")

    @property
    def failures(self) -> list[Row]:
        return [row for row in self.rows if Status(row["status"]).is_failure]
