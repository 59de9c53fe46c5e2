"""One results folder or several, as one set of labelled rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from layermark.analysis.estimate import is_informative
from layermark.analysis.folder import Results
from layermark.analysis.labels import Setups, layer_labels
from layermark.analysis.rows import Key, fastest
from layermark.analysis.sheets import printable
from layermark.analysis.table import RUN_COLUMNS, Row
from layermark.store.records import Record

RUN = ("results", *RUN_COLUMNS)


@dataclass(frozen=True, eq=False)
class ResultSet:
    """Every row has `results`, its folder's name. Those of `rows` have `label` and `setup` too."""

    folders: Mapping[str, Results]
    narrowed_from: "ResultSet | None" = None

    @property
    def whole(self) -> "ResultSet":
        """With the rows that a filter removed, which still bear on the roofs and the machine."""
        return self.narrowed_from or self

    @classmethod
    def read(cls, paths: Sequence[Path]) -> Self:
        unique = {path.resolve(): path for path in paths}
        names = _names(list(unique))
        return cls(dict(zip(names, map(Results.read, unique.values()), strict=True)))

    def _all(self, table: str) -> list[Row]:
        tables = ((name, getattr(results, table)) for name, results in self.folders.items())
        return [row | {"results": name} for name, rows in tables for row in rows]

    @cached_property
    def setups(self) -> Setups:
        return Setups(self._all("rows"))

    @cached_property
    def rows(self) -> list[Row]:
        rows = self._all("rows")
        labelled = zip(rows, layer_labels(rows), strict=True)
        return [
            row | {"label": label, "setup": self.setups.of(row)} | _shown_interval(row)
            for row, label in labelled
        ]

    @cached_property
    def runs(self) -> dict[Key, Row]:
        """By the columns `RUN`. Of the rows of `algorithm: all`, the fastest."""
        return fastest(self.rows, *RUN)

    @cached_property
    def ceilings(self) -> list[Row]:
        return self._all("ceilings")

    @cached_property
    def usage(self) -> list[Row]:
        return self._all("usage")

    @cached_property
    def counters(self) -> list[Row]:
        return self._all("counters")

    @property
    def failures(self) -> list[Row]:
        return self._all("failures")

    def stack_of(self, row: Row) -> Record | None:
        return self.folders[row["results"]].stack_of(row)


def _shown_interval(row: Row) -> Row:
    is_shown = is_informative(row["ci_low_us"], row["ci_high_us"])
    return {} if is_shown else {"ci_low_us": None, "ci_high_us": None}


def _names(paths: Sequence[Path]) -> list[str]:
    """As much of the end of each path as tells them apart."""
    depth = 1
    while len({path.parts[-depth:] for path in paths}) < len(paths):
        depth += 1
    return [printable("/".join(path.parts[-depth:])) for path in paths]
