"""How much faster one time is than another, and whether that can be told from noise."""

import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Self

import numpy as np

from layermark.analysis.estimate import is_informative, pooled
from layermark.analysis.paired import EACH_LOOK, ONE_LOOK, ratio_interval
from layermark.analysis.table import Row, paired_rounds, round_medians
from layermark.core.result import RACE_PREFIX
from layermark.core.values import parse_key, real

TOLERANCE = 5.0  # percent
_Z = statistics.NormalDist().inv_cdf(0.975)
RANKED_ROUNDS = 4  # with fewer on a side, ranks cannot be relied on for 95%


def parse_tolerance(text: str) -> float:
    percent = real("a percentage from 0 to 1000", lambda number: 0 <= number <= 1000)
    return parse_key("tolerance", text.removesuffix("%"), percent)


class Verdict(StrEnum):
    SLOWER = "slower"
    FASTER = "faster"
    INCONCLUSIVE = "inconclusive"
    SAME = "same"
    MISSING = "missing"


@dataclass(frozen=True)
class Speedup:
    ratio: float  # the old time over the new
    low: float | None = None  # a 95% interval; a side with one round gives none
    high: float | None = None

    @classmethod
    def between(cls, old: Sequence[float], new: Sequence[float]) -> Self:
        """From the medians of each side's rounds."""
        ratio = statistics.median(old) / statistics.median(new)
        if (fewest := min(len(old), len(new))) < 2:
            return cls(ratio)
        low, high = (_by_ranks if fewest >= RANKED_ROUNDS else _by_variances)(old, new)
        return cls(ratio, min(low, ratio), max(high, ratio))

    @classmethod
    def of_rows(cls, old: Row, new: Row, alpha: float | None = None) -> Self:
        """From the ratios of their rounds if they took turns, and else from each side's rounds."""
        if ratios := round_ratios(old, new):
            return cls(*ratio_interval(ratios, alpha or _alpha(old)))
        return cls.between(round_medians(old), round_medians(new))

    @classmethod
    def mean_of(cls, pairs: Sequence[tuple[Row, Row]]) -> Self:
        """The geometric mean over pairs of an old row and a new one, all with times."""
        mean = statistics.geometric_mean
        return cls._combined(pairs, mean, mean)

    @classmethod
    def of_sum(cls, pairs: Sequence[tuple[Row, Row]]) -> Self:
        """Of the sum of the rows' times, each times its `count`."""
        counts = [old["count"] for old, _ in pairs]
        weights = [old["count"] * old["median_us"] for old, _ in pairs]
        return cls._combined(
            pairs,
            lambda times: float(np.dot(counts, times)),
            lambda ratios: statistics.harmonic_mean(ratios, weights),
        )

    @classmethod
    def _combined(
        cls,
        pairs: Sequence[tuple[Row, Row]],
        of_times: Callable[[Sequence[float]], float],
        of_ratios: Callable[[Sequence[float]], float],
    ) -> Self:
        """Round by round, since the cases of a round share a process and a stretch of time."""
        ratios = [round_ratios(*pair) for pair in pairs]
        if all(ratios):
            rounds = list(map(of_ratios, zip(*ratios, strict=False)))
            return cls(*ratio_interval(rounds, min(_alpha(old) for old, _ in pairs)))
        sides = zip(*pairs, strict=True)
        return cls.between(*(pooled(list(map(round_medians, side)), of_times) for side in sides))

    def verdict(self, tolerance: float = TOLERANCE) -> Verdict:
        """The whole interval must lie beyond the tolerance, or within it."""
        if self.low is None or self.high is None:
            return Verdict.INCONCLUSIVE
        margin = 1 + tolerance / 100
        if self.low > margin:
            return Verdict.FASTER
        if self.high < 1 / margin:
            return Verdict.SLOWER
        is_within = 1 / margin <= self.low and self.high <= margin
        return Verdict.SAME if is_within else Verdict.INCONCLUSIVE

    @property
    def has_informative_interval(self) -> bool:
        """A very wide interval still says something if it lies on one side of 1."""
        low, high = self.low, self.high
        return is_informative(low, high) or bool(low and high and not low <= 1 <= high)

    def __str__(self) -> str:
        is_tight = self.low and self.high and self.high < 1.02 * self.low
        places = max(0, (3 if is_tight else 2) - math.floor(math.log10(self.ratio)))
        ends = " to ".join(f"{end:.{places}f}" for end in (self.low, self.high) if end)
        return f"{self.ratio:.{places}f}" + f" ({ends})" * self.has_informative_interval


def round_ratios(old: Row, new: Row) -> list[float]:
    """The old time over the new in each round in which the two rows took turns."""
    if old["pairing"] and old["pairing"] == new["pairing"]:
        before, after = paired_rounds(old), paired_rounds(new)
        return [before[number] / after[number] for number in before if number in after]
    return []


def _alpha(row: Row) -> float:
    return EACH_LOOK if row["pairing"].startswith(RACE_PREFIX) else ONE_LOOK


def _by_ranks(old: Sequence[float], new: Sequence[float]) -> tuple[float, float]:
    """The Mann-Whitney interval: the ratios of every pair of rounds, less the outermost."""
    ratios = np.sort(np.divide.outer(old, new), axis=None)
    deviation = math.sqrt(ratios.size * (len(old) + len(new) + 1) / 12)
    skipped = math.floor(ratios.size / 2 - _Z * deviation - 0.5)
    return float(ratios[skipped]), float(ratios[~skipped])


def _by_variances(old: Sequence[float], new: Sequence[float]) -> tuple[float, float]:
    """Welch's interval, on a log scale."""
    from scipy.special import stdtrit  # slow to import, and only a few rounds need it

    logs = np.log(old), np.log(new)
    variances = np.array([side.var(ddof=1) / side.size for side in logs])
    centre, total = logs[0].mean() - logs[1].mean(), variances.sum()
    # Welch's degrees of freedom are too many where a short side faces a long one.
    freedom = min(len(old), len(new)) - 1
    if total and len(old) == len(new):
        freedom *= total**2 / (variances**2).sum()
    reach = stdtrit(freedom, 0.975) * math.sqrt(total)
    return math.exp(centre - reach), math.exp(centre + reach)
