"""What would settle the cases that a comparison leaves open."""

import math
import statistics
from collections.abc import Iterator, Sequence

from layermark.analysis.matching import Pair
from layermark.analysis.speedup import RANKED_ROUNDS, Verdict
from layermark.analysis.table import Row, rounded

_MOST_ROUNDS = 200  # past this, only a quieter machine is worth naming


def hints(pairs: Sequence[Pair], tolerance: float) -> Iterator[str]:
    changes = (p for p in pairs if p.verdict(tolerance) in (Verdict.FASTER, Verdict.SLOWER))
    if searched := sum(_has_another_winner(*pair.times) for pair in changes if pair.times):
        yield (
            f"{searched:,} of the changes came with another kernel. If the library is the same, "
            "noise may have misled a search: name the layout and the algorithm."
        )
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
    if rounds and statistics.median(rounds) < RANKED_ROUNDS:
        yield f"So few rounds give very wide intervals: use {RANKED_ROUNDS} or more."
    elif reaches:
        reach = statistics.median(reaches)
        needed = _rounds_needed(reach, statistics.median(rounds), tolerance)
        more = f"about {rounded(needed, 2):.0f} rounds on each side, or " * (needed <= _MOST_ROUNDS)
        yield (
            f"A typical inconclusive interval is ±{100 * math.expm1(reach):.1f}%. "
            f"To settle most, use {more}a quieter machine, or a wider tolerance."
        )


def _has_another_winner(old: Row, new: Row) -> bool:
    is_alike = all(
        old[column] == new[column] for column in ("contender", "device_name", "algorithm")
    )
    return is_alike and old["implementation"] != new["implementation"]


def _rounds_needed(reach: float, rounds: float, tolerance: float) -> float:
    """For an interval of half the tolerance. It narrows with the root of their number."""
    wanted = max(math.log1p(tolerance / 100) / 2, 1e-6)
    return rounds * max(2, (reach / wanted) ** 2)
