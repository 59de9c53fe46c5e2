"""Timing a card through PyTorch: by its events, or on the host between two synchronisations."""

import statistics
import time
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any

from layermark.devices.base import Launch, Sample, Sampler, do_nothing
from layermark.devices.gpu_timing import Queue
from layermark.devices.nvml import Sensors


class _Event:
    """PyTorch's, under the names that CuPy has."""

    def __init__(self, module: Any) -> None:
        self._event = module.Event(enable_timing=True)
        self.record = self._event.record

    @property
    def done(self) -> bool:
        return bool(self._event.query())

    def milliseconds_to(self, later: "_Event") -> float:
        return float(self._event.elapsed_time(later._event))


def event_queue(module: Any, flush: Launch, sensors: Sensors) -> Queue:
    """The timer of the other GPU backends, on the stream that PyTorch launches to."""
    events = SimpleNamespace(Event=lambda: _Event(module), get_elapsed_time=_Event.milliseconds_to)
    return Queue(events, module.current_stream(), flush, sensors, event_flags=0)


@dataclass
class Synchronised(Sampler):
    """A sample includes the launch and the wait."""

    run: Launch
    before_each: Launch
    synchronise: Launch

    def take(self, count: int) -> list[Sample]:
        samples = []
        for _ in range(count):
            self.before_each()
            self.synchronise()
            start = time.perf_counter_ns()
            self.run()
            self.synchronise()
            samples.append(Sample((time.perf_counter_ns() - start) / 1000))
        return samples

    def floor_us(self) -> float:
        empty = replace(self, run=do_nothing, before_each=do_nothing).take(9)
        return statistics.median(sample.microseconds for sample in empty)
