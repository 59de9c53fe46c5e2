"""Where a workload's time goes: each layer's median, times how often the workload runs it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

from layermark.analysis.rows import fastest, key_of
from layermark.analysis.table import RUN_COLUMNS, Row, run_columns
from layermark.config.matrix import Matrix
from layermark.core.layer import Layer


@dataclass
class Share:
    layer: Layer
    names: dict[str, None] = field(default_factory=dict)
    calls: Counter[str] = field(default_factory=Counter)  # of each mode
    total_us: float = 0.0


@dataclass(frozen=True)
class Ranking:
    shares: Sequence[Share]  # the largest first
    untimed: Sequence[Row]  # these are in no share

    @classmethod
    def of(cls, matrix: Matrix, rows: Sequence[Row]) -> Self:
        """`matrix` has one setup. Of several algorithms' rows, the fastest counts."""
        best = fastest(rows, *RUN_COLUMNS)
        shares: dict[Layer, Share] = {}
        untimed = []
        for run, items in matrix.items():
            row = best[key_of(run_columns(run), *RUN_COLUMNS)]
            if not (count := sum(item.count for item in items)):
                continue
            if row["median_us"] is None:
                untimed.append(row)
                continue
            share = shares.setdefault(run.case.layer, Share(run.case.layer))
            share.names |= dict.fromkeys(item.name for item in items)
            share.calls[run.case.mode] += count
            share.total_us += count * row["median_us"]
        return cls(sorted(shares.values(), key=lambda share: -share.total_us), untimed)

    @property
    def total_us(self) -> float:
        return sum(share.total_us for share in self.shares)

    def by_kind(self) -> list[tuple[str, float]]:
        totals: dict[str, float] = {}
        for share in self.shares:
            totals[share.layer.kind] = totals.get(share.layer.kind, 0) + share.total_us
        return sorted(totals.items(), key=lambda total: -total[1])
