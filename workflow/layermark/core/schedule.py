"""How thoroughly, and for how long, runs are measured."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Schedule:
    rounds: int = 5
    timeout: float = 600  # seconds for one round of one run, verification included
    timed: bool = True  # False checks the outputs only, and keeps one rough sample
    deadline: float = math.inf  # by time.monotonic(); a round that is under way then is dropped
