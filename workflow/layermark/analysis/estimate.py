"""A run's time and its uncertainty, from its rounds.

Samples of one process are not independent of each other, so only the rounds' medians are used.
"""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from scipy.special import stdtrit

_MEDIAN_INEFFICIENCY = math.sqrt(math.pi / 2)  # a median's standard error over a mean's
_NOISY = 1.1


@dataclass(frozen=True)
class Estimate:
    median: float
    low: float | None = None  # a 95% interval; one round gives none
    high: float | None = None

    @property
    def is_noisy(self) -> bool:
        return self.high is not None and self.high > _NOISY * self.median


def estimate(rounds: Sequence[Sequence[float]]) -> Estimate:
    """Student's interval on a log scale, since times vary by factors."""
    medians = [statistics.median(samples) for samples in rounds]
    centre, count = statistics.median(medians), len(medians)
    if count < 2 or min(medians) <= 0:
        return Estimate(centre)
    error = _MEDIAN_INEFFICIENCY * statistics.stdev(map(math.log, medians)) / math.sqrt(count)
    factor = math.exp(stdtrit(count - 1, 0.975) * error)
    return Estimate(centre, centre / factor, centre * factor)
