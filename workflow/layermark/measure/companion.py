"""A whole model that takes its turns between the layers of a round.

Its samples are then spread over the same seconds as theirs, so the machine's drift meets both.
"""

import time

from layermark.core.case import Run
from layermark.core.result import Result
from layermark.measure.crew import Crew
from layermark.measure.protocol import Answer, Turn


class Companion:
    """Creating one loads the model in a worker of its own crew."""

    def __init__(self, crew: Crew, run: Run, earlier: Result | None) -> None:
        self._crew = crew
        self._reply = crew.begin(run, earlier)
        self._credit = 0.0  # the seconds by which the layers have had more time than the model

    def take_turn_after(self, seconds: float) -> None:
        """`seconds` is how long the last layer took. A slow model waits for several layers."""
        self._credit = min(0, self._credit + seconds)
        if not self._credit and isinstance(self._reply, Turn):
            started = time.monotonic()
            self._reply = self._crew.worker.take_turn(self._crew.schedule.timeout)
            self._credit -= time.monotonic() - started

    def finish(self) -> Answer:
        self.take_turn_after(-self._credit)
        while isinstance(self._reply, Turn):
            self._reply = self._crew.worker.end_turns(self._crew.schedule.timeout)
        return self._reply
