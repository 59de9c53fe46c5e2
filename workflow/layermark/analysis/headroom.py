"""How much of each layer's time could be won back, at the roof or with a faster setup."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from layermark.analysis.breakdown import Part, breakdowns
from layermark.analysis.labels import TUNING
from layermark.analysis.result_set import RUN, ResultSet
from layermark.analysis.roofline import DEVICE, Roofs
from layermark.analysis.rows import fastest, grouped, key_of
from layermark.analysis.summary import flags_of
from layermark.analysis.table import Row
from layermark.analysis.trust import is_busy

_SAME_WORK = (*DEVICE, "cache", "params", "mode", "precision")


class Headroom(NamedTuple):
    part: Part
    share_of_roof: float | None
    rival: Row | None  # a clearly faster way to do the same work on the same device

    @property
    def to_roof_us(self) -> float:
        return self.part.time_us * max(0, 1 - (self.share_of_roof or 1))

    @property
    def to_rival_us(self) -> float:
        return self.part.time_us - self.part.calls * self.rival["median_us"] if self.rival else 0

    @property
    def gain_us(self) -> float:
        return max(self.to_roof_us, self.to_rival_us)


@lru_cache(1)
def headroom_by_workload(result_set: ResultSet) -> dict[str, list[Headroom]]:
    """Each workload at each batch size, the largest first, then each setup's other layers.

    Each list has the largest saving first.
    A time that other work disturbed supports no advice, and nor does any from a busy machine.
    """
    roofs, best = Roofs(result_set), fastest(result_set.rows, *_SAME_WORK)
    busy = {name for name, results in result_set.whole.folders.items() if is_busy(results.rows)}

    def is_sound(row: Row) -> bool:
        return row["results"] not in busy and "contended" not in flags_of([row])

    def rival_of(row: Row) -> Row | None:
        rival = best[key_of(row, *_SAME_WORK)]
        # The least of many noisy times is too low, so the intervals must be apart.
        return (
            rival if rival["ci_high_us"] and rival["ci_high_us"] < (row["ci_low_us"] or 0) else None
        )

    def ranked(parts: Sequence[Part]) -> list[Headroom]:
        sound = (part for part in parts if is_sound(part.row))
        found = (Headroom(part, roofs.share_of(part.row), rival_of(part.row)) for part in sound)
        known = (each for each in found if each.share_of_roof or each.rival)
        return sorted(known, key=lambda each: -each.gain_us)

    used = {key_of(use, *RUN) for use in result_set.usage}
    loose = (row for key, row in result_set.runs.items() if key not in used)
    runs = (row | {"setup": result_set.setups.of(row, TUNING)} for row in loose)
    sums = sorted(breakdowns(result_set), key=lambda each: -(each.batch_size or 0))
    lists = {str(each): each.parts for each in sums} | {
        f"the layers on {setup}": [Part(f"{r['label']}, n={r['n']}", r["count"], r) for r in rows]
        for (setup,), rows in grouped(runs, "setup").items()
    }
    return {title: found for title, parts in lists.items() if (found := ranked(parts))}
