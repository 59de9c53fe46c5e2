"""How far a time is from the least that the device's measured ceilings allow."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from layermark.analysis.breakdown import Part, at_largest_batch, breakdowns
from layermark.analysis.labels import TUNING
from layermark.analysis.result_set import RUN, ResultSet
from layermark.analysis.rows import fastest, grouped, key_of, timed
from layermark.analysis.summary import peak_rate
from layermark.analysis.table import Row

_DEVICE = ("results", "device_name", "threads")
_SAME_WORK = (*_DEVICE, "cache", "params", "mode", "precision")


class Roof(NamedTuple):
    tflops: float
    gb_per_s: float

    @property
    def ridge(self) -> float:
        """The FLOPs for each byte from which arithmetic is the limit."""
        return 1e3 * self.tflops / self.gb_per_s

    def least_us(self, row: Row) -> float:
        return float(max(row["flops"] / self.tflops / 1e6, row["bytes"] / self.gb_per_s / 1e3))


class Roofs:
    """The best that any backend reached on a device, with as many threads."""

    def __init__(self, result_set: ResultSet) -> None:
        self._roofs = {}
        for device, rows in grouped(timed(result_set.ceilings), *_DEVICE).items():
            copies = [peak_rate(row) for row in rows if not row["flops"]]
            products = grouped((row for row in rows if row["flops"] and copies), "precision")
            for (precision,), own in products.items():
                self._roofs[*device, precision] = Roof(max(map(peak_rate, own)), max(copies))

    def over(self, row: Row) -> Roof | None:
        return self._roofs.get(key_of(row, *_DEVICE, "precision"))

    def share_of(self, row: Row) -> float | None:
        """1 is at the roof."""
        roof = self.over(row)
        return roof.least_us(row) / row["median_us"] if roof and row["median_us"] else None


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
    """Each workload at its largest batch size, then each setup's other layers. Most first."""
    roofs, best = Roofs(result_set), fastest(result_set.rows, *_SAME_WORK)

    def rival_of(row: Row) -> Row | None:
        rival = best[key_of(row, *_SAME_WORK)]
        # The least of many noisy times is too low, so the intervals must be apart.
        return (
            rival if rival["ci_high_us"] and rival["ci_high_us"] < (row["ci_low_us"] or 0) else None
        )

    def ranked(parts: Sequence[Part]) -> list[Headroom]:
        found = (Headroom(part, roofs.share_of(part.row), rival_of(part.row)) for part in parts)
        return sorted((each for each in found if each.gain_us), key=lambda each: -each.gain_us)

    used = {key_of(use, *RUN) for use in result_set.usage}
    loose = (row for key, row in result_set.runs.items() if key not in used)
    runs = (row | {"setup": result_set.setups.of(row, TUNING)} for row in loose)
    lists = {str(each): each.parts for each in at_largest_batch(breakdowns(result_set))} | {
        f"the layers on {setup}": [Part(f"{r['label']}, n={r['n']}", r["count"], r) for r in rows]
        for (setup,), rows in grouped(runs, "setup").items()
    }
    return {title: found for title, parts in lists.items() if (found := ranked(parts))}
