"""The interval of a speed-up from rounds that were taken in turns, each of which gives a ratio."""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np

LEAST_ROUNDS, MOST_ROUNDS = 4, 200  # of a race, which looks at its intervals after each of them
# An ordinary interval fails more than 5% of the time if one looks again and again, and stops when
# it pleases. This level for each look keeps the chance that any of a race's looks misses the truth
# under 5%. It is a boundary of Pocock's kind, and a test checks it by simulation.
EACH_LOOK = 0.002
SHORT_ROUNDS, EACH_SHORT_LOOK = 8, 0.015  # likewise for a race that has at most so few rounds
ONE_LOOK = 0.05


def ratio_interval(ratios: Sequence[float], alpha: float) -> tuple[float, ...]:
    """The typical ratio and, from two rounds on, the low and high ends of its 95% interval.

    These are Hodges and Lehmann's estimate and Wilcoxon's interval, on a log scale, so that a few
    wild rounds move them little. With too few rounds for ranks, the interval is Student's.
    """
    logs = np.log(ratios)
    means = np.sort(np.add.outer(logs, logs)[np.triu_indices(logs.size)]) / 2
    centre = float(np.median(means))
    if logs.size < 2:
        return (math.exp(centre),)
    if (skipped := _outer_means(logs.size, alpha)) >= 0:
        low, high = means[skipped], means[~skipped]
    else:
        from scipy.special import stdtrit  # slow to import, and only a few rounds need it

        reach = stdtrit(logs.size - 1, 1 - alpha / 2) * logs.std(ddof=1) / math.sqrt(logs.size)
        low, high = np.clip((logs.mean() - reach, logs.mean() + reach), -100, 100)
    return math.exp(centre), math.exp(min(low, centre)), math.exp(max(high, centre))


@cache
def _outer_means(rounds: int, alpha: float) -> int:
    """How many pairwise means at each end the signed-rank test leaves out; -1 if it cannot test."""
    chances = np.zeros(rounds * (rounds + 1) // 4 + 1)
    chances[0] = 1
    for rank in range(1, rounds + 1):
        chances[rank:] += chances[: max(0, chances.size - rank)].copy()
        chances /= 2
    return int(np.searchsorted(np.cumsum(chances), alpha / 2, side="right")) - 1
