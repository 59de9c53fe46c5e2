"""Timing on a GPU: events around work that is queued ahead, so that the host is not in a sample."""

import math
import statistics
import time
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from layermark.core.errors import Unsupported
from layermark.devices.base import Launch, Sample, Sampler, do_nothing, in_turn
from layermark.devices.nvml import Sensors

# The driver's queue holds about a thousand launches, and then blocks the host.
_MOST_QUEUED = 32  # samples
_MOST_LEAD = 500  # flushes
_EVENTS_US = 30  # of the host's time, generously, for a sample's events and its flush
_PRELUDE_US = 60  # likewise, for a prelude of a few small copies

_GRAPH_US = 500  # so long that a graph's own start, a few microseconds, is under 1% of it
_MOST_CAPTURED = 100  # calls

# The energy counter advances every 20 to 100 ms, so a second holds whole steps of it. It is read
# only twice: on some drivers, each reading loses 10 ms of energy.
_ENERGY_SECONDS = 1.0
_SETTLING_SECONDS = 0.15
_ENERGY_BATCH_US = 20_000
_AGREEMENT = 0.06  # with the power sensor, which is good to 5%. A miscounted step is more


@dataclass
class Queue:
    """The stream that all work goes to."""

    cuda: Any
    stream: Any
    flush: Launch  # overwrites the L2 cache
    sensors: Sensors
    event_flags: int

    def _event(self) -> Any:
        event = self.cuda.Event()
        if self.event_flags:  # which CuPy's class does not take
            plain, event.ptr = event.ptr, self.cuda.runtime.eventCreateWithFlags(self.event_flags)
            self.cuda.runtime.eventDestroy(plain)
        return event

    def time(self, count: int, lead: Launch, before_each: Launch, run: Launch) -> list[Sample]:
        """`lead` keeps the GPU busy while the host queues the samples."""
        intervals = [(self._event(), self._event()) for _ in range(count)]
        waited = []
        lead()
        for start, stop in intervals:
            before_each()
            start.record(self.stream)
            run()
            stop.record(self.stream)
            waited.append(start.done)
        clocks = self.sensors.clocks()  # now, under the load
        self.stream.synchronize()
        return [
            Sample(1000 * self.cuda.get_elapsed_time(*pair), late, clocks)
            for pair, late in zip(intervals, waited, strict=True)
        ]

    def stall(self, microseconds: float) -> None:
        for _ in range(min(4 + math.ceil(microseconds / self.flush_us), _MOST_LEAD)):
            self.flush()

    @cached_property
    def flush_us(self) -> float:
        return min(
            sample.microseconds for sample in self.time(4, self.flush, do_nothing, self.flush)
        )

    def capture(self, run: Launch, calls: int) -> Any:
        """A graph of `calls` calls. One that allocates or waits makes this fail."""
        self.stream.begin_capture(self.cuda.runtime.streamCaptureModeThreadLocal)
        try:
            for _ in range(calls):
                run()
        finally:
            graph = self.stream.end_capture()
        graph.upload(self.stream)
        return graph


@dataclass
class Launched(Sampler):
    """Each sample is one call from Python."""

    queue: Queue
    run: Launch
    cold: bool
    prelude: Launch | None = None
    _launches_us: list[float] = field(default_factory=list)
    _doubtful_launches_us: list[float] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.flags = () if self.cold else ("no_graph",)

    def take(self, count: int) -> list[Sample]:
        samples: list[Sample] = []
        while len(samples) < count:
            host_us = 1.5 * (self.launch_us() or 0) + _EVENTS_US + _PRELUDE_US * bool(self.prelude)
            most = min(_MOST_QUEUED, math.ceil(_MOST_LEAD * self.queue.flush_us / host_us / 2))
            samples += self._take_queue(min(count - len(samples), most), host_us)
        return samples

    def _take_queue(self, count: int, host_us: float) -> list[Sample]:
        launches_us: list[float] = []

        def lead() -> None:
            self.queue.stall((count + 1) * host_us)
            if not self.cold:
                self.run()  # refills the cache

        def run() -> None:
            started = time.perf_counter()
            self.run()
            launches_us.append(1e6 * (time.perf_counter() - started))

        before_each = in_turn(self.prelude, self.queue.flush if self.cold else None)
        samples = self.queue.time(count, lead, before_each, run)
        # A call that reads a value back waits for the whole lead. If that counted as its launch,
        # each lead would be longer than the one before.
        if samples[0].waited_for_host:
            self._doubtful_launches_us.append(launches_us.pop(0))
        self._launches_us += launches_us
        return samples

    def launch_us(self) -> float | None:
        if self._launches_us:
            return statistics.median(self._launches_us)
        return min(self._doubtful_launches_us, default=None)

    def floor_us(self) -> float:
        empty = Launched(self.queue, do_nothing, self.cold).take(9)
        return statistics.median(sample.microseconds for sample in empty)

    def captured(self) -> "Replayed | None":
        """The same kernel in a CUDA graph, unless its library does what a graph cannot hold."""
        samples = self.take(1)
        samples += self.take(4) if samples[0].microseconds < _GRAPH_US else []
        call_us = max(min(sample.microseconds for sample in samples), 1)
        calls = min(math.ceil(_GRAPH_US / call_us), _MOST_CAPTURED)
        try:
            return Replayed(self, self.queue.capture(self.run, calls), calls)
        except (RuntimeError, Unsupported):  # a real fault shows again in the next launch
            return None


@dataclass
class Replayed(Sampler):
    """Each sample is the mean of the calls in one replay of a graph."""

    launched: Launched
    graph: Any
    calls: int

    def _replay(self) -> None:
        self.graph.launch(self.launched.queue.stream)

    def take(self, count: int) -> list[Sample]:
        replays: list[Sample] = []
        while len(replays) < count:
            queued = min(count - len(replays), _MOST_QUEUED)
            replays += self.launched.queue.time(queued, self._replay, do_nothing, self._replay)
        return [each._replace(microseconds=each.microseconds / self.calls) for each in replays]

    def launch_us(self) -> float | None:
        return self.launched.launch_us()

    def floor_us(self) -> float:
        return self.launched.floor_us() / self.calls

    def energy_uj(self) -> float | None:
        """The whole board's mean power under unbroken replays, times the time of a call."""
        queue = self.launched.queue
        if not queue.sensors.watts():
            return None
        replay_us = self.calls * self.take(1)[0].microseconds
        replays = min(math.ceil(_ENERGY_BATCH_US / replay_us), _MOST_LEAD // 2)
        ends: list[Any] = []  # of the batches, of which one is always queued behind another

        def read_after(seconds: float) -> tuple[float, int | None]:
            deadline = time.perf_counter() + seconds
            while (now := time.perf_counter()) < deadline:
                if len(ends) < 2 or ends[-2].done:
                    for _ in range(replays):
                        self._replay()
                    ends.append(queue.cuda.Event())
                    ends[-1].record(queue.stream)
                else:
                    time.sleep(0.0005)
            return now, queue.sensors.millijoules()

        started, before = read_after(_SETTLING_SECONDS)
        ended, after = read_after(started + _ENERGY_SECONDS - time.perf_counter())
        sensed = queue.sensors.watts()
        queue.stream.synchronize()
        if before is None or after is None or not sensed:
            return None
        watts = (after - before) / 1000 / (ended - started)
        busy_us: float = 1000 * queue.cuda.get_elapsed_time(ends[0], ends[-1])
        call_us = busy_us / ((len(ends) - 1) * replays * self.calls)
        return watts * call_us if abs(watts / sensed - 1) <= _AGREEMENT else None
