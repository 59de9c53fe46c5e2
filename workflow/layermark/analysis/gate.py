"""Whether a comparison lets a merge through."""

from collections.abc import Sequence
from dataclasses import dataclass

from layermark.analysis.estimate import is_informative
from layermark.analysis.speedup import Verdict
from layermark.analysis.table import Row
from layermark.core.errors import BadInput


def is_regression(row: Row) -> bool:
    return bool(row["verdict"] == Verdict.SLOWER or row["is_lost"])


@dataclass(frozen=True)
class Gate:
    on_regression: bool = False
    on_inconclusive: bool = False

    def objections(self, rows: Sequence[Row], remedy: str) -> list[str]:
        """Why the gate fails, for the rows of a comparison. `remedy` says how to get more rounds.

        Raises `BadInput` if no case could be judged, since passing would then mean nothing.
        """
        if not (self.on_regression or self.on_inconclusive):
            return []
        found = []
        if self.on_regression and (regressions := sum(map(is_regression, rows))):
            found.append(f"Regressions: {regressions}")
        if not (found or any(map(_is_judged, rows))):
            raise BadInput(f"nothing was checked, because {_obstacle(rows, remedy)}")
        undecided = sum(row["verdict"] == Verdict.INCONCLUSIVE for row in rows)
        return found + [f"Inconclusive: {undecided}"] * bool(self.on_inconclusive and undecided)


def _is_judged(row: Row) -> bool:
    if row["verdict"] != Verdict.INCONCLUSIVE:
        return bool(row["verdict"] != Verdict.MISSING)
    return is_informative(row["speedup_low"], row["speedup_high"])


def _obstacle(rows: Sequence[Row], remedy: str) -> str:
    if not any(row["speedup"] for row in rows):
        return "no case has a time on both sides"
    return (
        "every case has only one round on a side, or rounds too few and too uneven for a "
        f"confidence interval. {remedy}"
    )
