"""Which changes stay in a race of the whole model, round by round."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from layermark.analysis.advice import Criteria
from layermark.analysis.paired import EACH_SHORT_LOOK, LEAST_ROUNDS
from layermark.analysis.speedup import Speedup
from layermark.analysis.table import Row
from layermark.core.case import Run

_WIDEST = 1.15**2  # an interval that gives the gain to within 15%


@dataclass
class Runners:
    """Every round loads the model once for each runner, so only a few rounds fit in the time."""

    baseline: Run
    rivals: Sequence[Run]  # the most promising first
    criteria: Criteria
    deadline: float
    started: float
    seat_seconds: float = 0  # what one runner's round has taken so far
    _seats_taken: int = 0

    def next_round(self, rows: Mapping[Run, Row]) -> list[Run]:
        """Asked after each round. The last rivals leave if the first could not finish with them."""
        self._seats_taken += 1 + len(self.rivals)
        now = time.monotonic()
        self.seat_seconds = (now - self.started) / self._seats_taken
        if not (before := rows.get(self.baseline)) or not before["median_us"]:
            return []
        rounds_due = max(1, LEAST_ROUNDS - before["rounds"])
        seats = int((self.deadline - now) / (rounds_due * self.seat_seconds))
        still_open = [run for run in self.rivals if self._is_open(before, rows[run])]
        self.rivals = still_open[: max(1, seats - 1)]
        can_finish = seats > 1 or rounds_due > 1  # a first rival is worth the attempt
        return [self.baseline, *self.rivals] if self.rivals and can_finish else []

    def _is_open(self, before: Row, after: Row) -> bool:
        """Until its gain is proven and its size is known, or a gain is no longer even likely."""
        if not after["median_us"]:
            return False
        speedup, is_gain = Speedup.of_rows(before, after, EACH_SHORT_LOOK), self.criteria.is_gain
        low, high = speedup.low or 0, speedup.high or math.inf
        is_known = low > 1 and high < _WIDEST * low
        return after["rounds"] < LEAST_ROUNDS or (is_gain(speedup.ratio) and not is_known)
