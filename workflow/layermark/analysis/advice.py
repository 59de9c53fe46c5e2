"""Which of the changes that were tried to recommend, as the rows of advice.csv."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from layermark.analysis.speedup import Speedup
from layermark.analysis.table import Row, rounded
from layermark.core.tensors import Array
from layermark.core.values import real

MAX_ERROR = 10.0  # percent
parse_max_error = real("a percentage of 0 or more", lambda percent: percent >= 0)


@dataclass
class Finding:
    """What is known of one change so far."""

    change: str
    how: str
    predicted: float | None = None
    predicted_by: str = ""  # "layers", or "trial" for one round of the changed model
    measured: Speedup | None = None  # by the race
    output_error: float | None = None
    obstacle: str = ""  # why it was not raced
    is_ruled_out: bool = False  # the changed model does not run, or a better change is proven
    is_busy: bool = False  # other work disturbed its race
    better_part: str = ""  # of a combination: a change in it that is proven, and as fast alone


@dataclass(frozen=True)
class Criteria:
    tolerance: float  # the least gain that counts, in percent
    max_error: float = MAX_ERROR

    def is_gain(self, speedup: float | None) -> bool:
        return bool(speedup and speedup > 1 + self.tolerance / 100)

    def is_accurate(self, error: float | None) -> bool:
        return error is None or error <= self.max_error / 100

    def is_sound(self, finding: Finding) -> bool:
        return not finding.obstacle and self.is_accurate(finding.output_error)

    def is_promising(self, finding: Finding) -> bool:
        return self.is_sound(finding) and self.is_gain(finding.predicted)

    def objection(self, finding: Finding) -> str:
        """Why the change is not recommended. It is empty if it is."""
        if finding.output_error == math.inf:
            return "the outputs change their shape, or are not finite"
        if not self.is_accurate(finding.output_error):
            return f"the outputs move by more than --max-error, {self.max_error:g}%"
        if not (measured := finding.measured):
            no_gain = finding.predicted and not self.is_gain(finding.predicted)
            return "no gain above --tolerance is predicted" if no_gain else finding.obstacle
        if finding.better_part:
            return f"{finding.better_part} alone gains as much"
        if finding.is_busy:
            return "the machine was too busy during the race"
        if not self.is_gain(measured.ratio):
            return f"the race found no gain above {self.tolerance:g}%"
        return "" if measured.low and measured.low > 1 else "the race ended before it was sure"

    def is_open(self, finding: Finding) -> bool:
        """Whether a change that is not recommended might yet be worth making."""
        if (
            finding.is_ruled_out
            or finding.better_part
            or not self.is_accurate(finding.output_error)
        ):
            return False
        if finding.measured:
            return finding.is_busy or self.is_gain(finding.measured.high or finding.measured.ratio)
        return not finding.predicted or self.is_gain(finding.predicted)


@dataclass(frozen=True)
class Advice:
    workload: str
    baseline: str  # a sentence on what the speed-ups are relative to
    findings: Sequence[Finding]
    criteria: Criteria
    remarks: Sequence[str] = ()

    @property
    def ranked(self) -> list[Finding]:
        """The recommended changes first, and then by the time saved."""

        def rank(each: Finding) -> tuple[bool, float]:
            speedup = each.measured.ratio if each.measured else each.predicted
            return bool(self.criteria.objection(each)), -(speedup or 0)

        return sorted(self.findings, key=rank)

    @property
    def rows(self) -> list[Row]:
        return [
            {
                "change": each.change,
                "how": each.how,
                "predicted": rounded(each.predicted, 4),
                "measured": rounded(each.measured.ratio, 4) if each.measured else None,
                "measured_low": rounded(each.measured.low, 4) if each.measured else None,
                "measured_high": rounded(each.measured.high, 4) if each.measured else None,
                "output_error": rounded(each.output_error, 3),
                "recommended": not self.criteria.objection(each),
                "note": self.criteria.objection(each),
                "workload": self.workload,
                "predicted_by": each.predicted_by,
            }
            for each in self.ranked
        ]


def output_error(
    before: Sequence[Array], after: Sequence[Array], examples: int = 1
) -> float | None:
    """The largest relative L2 error of any output. Of a larger batch, the first examples count."""
    if len(before) != len(after):
        return math.inf
    errors = []
    for old, new in zip(before, after, strict=True):
        if examples > 1 and old.ndim and new.shape == (examples * len(old), *old.shape[1:]):
            new = new[: len(old)]
        if old.shape != new.shape:
            return math.inf
        finite = np.isfinite(old)  # a mask may put -inf into an output on purpose
        wide = np.result_type(old, np.float64)
        moved = float(np.linalg.norm(new[finite].astype(wide) - old[finite]))
        size = float(np.linalg.norm(old[finite].astype(wide))) or 1.0
        errors.append(moved / size if math.isfinite(moved) else math.inf)
    return max(errors, default=None)
