"""What would settle the cases that a comparison leaves open."""

import math
import statistics
from collections.abc import Iterable, Iterator

from layermark.analysis.matching import Pair
from layermark.analysis.speedup import Verdict
from layermark.analysis.table import rounded

_MOST_ROUNDS = 200  # past this, only a quieter machine is worth naming


def advice(pairs: Iterable[Pair], tolerance: float) -> Iterator[str]:
    reaches, rounds, in_medians_alone = [], [], 0
    for pair in pairs:
        speedup = pair.speedup
        if pair.verdict(tolerance) is not Verdict.INCONCLUSIVE or not (speedup and pair.times):
            continue
        if speedup.verdict(tolerance) is not Verdict.INCONCLUSIVE:
            in_medians_alone += 1
        elif speedup.low and speedup.high:
            reaches.append(math.log(speedup.high / speedup.low) / 2)
            rounds.append(min(row["rounds"] for row in pair.times))
    if in_medians_alone:
        yield (
            f"{in_medians_alone:,} changed in the median but not clearly in the minimum, "
            "as when other work disturbs one side: measure again."
        )
    if reaches:
        reach = statistics.median(reaches)
        needed = _rounds_needed(reach, statistics.median(rounds), tolerance)
        more = f"about {rounded(needed, 2):.0f} rounds on each side, or " * (needed <= _MOST_ROUNDS)
        yield (
            f"A typical inconclusive interval is ±{100 * math.expm1(reach):.1f}%. "
            f"To settle most, use {more}a quieter machine, or a wider tolerance."
        )


def _rounds_needed(reach: float, rounds: float, tolerance: float) -> float:
    """For an interval of half the tolerance. It narrows with the root of their number."""
    wanted = max(math.log1p(tolerance / 100) / 2, 1e-6)
    return rounds * max(2, (reach / wanted) ** 2)
