"""A run's time and its uncertainty, from its rounds.

Samples of one process are not independent of each other, so only the rounds' medians are used.
"""

import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate

# The range of fewer than six rounds holds their true median less than 95% of the time. Stretched
# this much, on a log scale, it does so for log-normal rounds. Found by simulation.
_STRETCH = {2: 12.8, 3: 4.35, 4: 1.68, 5: 1.11}
# Medians, summed, are less steady than the rounds' sums suggest. Also found by simulation.
_POOLED_STRETCH = 1.6
_NOISY = 1.1
_WIDEST = 10  # an interval whose ends are further apart than this factor says nothing


@dataclass(frozen=True)
class Estimate:
    median: float
    low: float | None = None  # a 95% interval; one round gives none
    high: float | None = None

    @property
    def is_noisy(self) -> bool:
        if self.low is None or self.high is None:
            return False
        return self.high > _NOISY * self.median or self.median > _NOISY * self.low


def is_informative(low: float | None, high: float | None) -> bool:
    """Whether an interval is worth showing. A few disturbed rounds can give one of any width."""
    return bool(low and high and high <= _WIDEST * low)


def estimate(rounds: Sequence[Sequence[float]]) -> Estimate:
    return estimate_from([statistics.median(samples) for samples in rounds])


def estimate_from(round_medians: Sequence[float]) -> Estimate:
    """Each end of the interval comes from its own side, so a slow round widens only the top."""
    medians = sorted(round_medians)
    centre, count = statistics.median(medians), len(medians)
    if count < 2 or medians[0] <= 0:
        return Estimate(centre)
    skipped, stretch = _outer_rounds(count), _STRETCH.get(count, 1)
    low, high = (
        centre * (end / centre) ** stretch for end in (medians[skipped], medians[~skipped])
    )
    return Estimate(centre, low, high)


def pooled(
    runs: Sequence[Sequence[float]], combine: Callable[[Sequence[float]], float]
) -> list[float]:
    """A sum or a mean of several runs, round by round, about that of their medians.

    The runs of one round share a process and a stretch of time, so their noise need not cancel.
    """
    centre = combine(list(map(statistics.median, runs)))
    rounds = list(map(combine, zip(*runs, strict=False)))
    middle = statistics.median(rounds)
    stretch = _POOLED_STRETCH if len(runs) > 1 else 1
    return [centre * (value / middle) ** stretch for value in rounds]


def _outer_rounds(count: int) -> int:
    """How many rounds at each end the sign test lets the interval leave out."""
    tails = accumulate(math.comb(count, below) for below in range(count))
    return max(0, sum(40 * tail <= 2**count for tail in tails) - 1)
