"""Timing a layer cold, as a model meets it: copies with buffers of their own are called in turn.

By the time a copy's turn comes again, the others have pushed its weights out of the cache. Unlike a
flush before each call, this leaves the library's code and threads warm.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle

from layermark.backends.kernel import Kernel, Request
from layermark.core.case import Case
from layermark.devices.base import Device, Launch, Sample, Sampler, in_turn

_CACHES = 3  # the copies together are this many times the cache, as in benchdnn
_MOST_COPIES = 32  # each takes milliseconds to set up. If they are too few, each lap has one flush
_MOST_MEMORY = 0.25  # of what is free


def sampler_for(device: Device, request: Request, kernel: Kernel) -> Sampler:
    """`kernel` has run once. Among copies, its call is the first that is timed."""
    runs, flushes = [kernel.run], request.options.cache == "cold"
    if request.prepare_copy:
        same = replace(request, pinned=kernel.implementation)
        runs, flushes = _copies(device, request.case, kernel, partial(request.prepare_copy, same))
    if len(runs) == 1 and (flushes or not request.prepare_copy):
        return device.sampler(kernel.run, cold=flushes, capturable=kernel.capturable)
    if device.kind == "cpu":
        return _ByCall(device, runs, flushes)
    # Never as a graph, which only some libraries allow: contenders must be timed alike.
    lap = device.sampler(in_turn(*runs), cold=flushes, capturable=False)
    return _ByLap(lap, len(runs))


def _copies(
    device: Device, case: Case, kernel: Kernel, prepare: Callable[[], Kernel]
) -> tuple[list[Launch], bool]:
    """Their calls, and whether they are too few to displace each other."""
    needed = math.ceil(_CACHES * _cache_bytes(device) / case.least_bytes)
    specs = (*case.inputs.values(), *case.outputs.values())
    size = kernel.workspace_bytes + sum(spec.least_bytes(case.precision) for spec in specs)
    affordable = 1 + int(_MOST_MEMORY * device.free_bytes() / size)
    runs = [kernel.run]
    with suppress(MemoryError):
        while len(runs) < min(needed or _MOST_COPIES, _MOST_COPIES, affordable):
            (run := prepare().run)()
            runs.append(run)
    return runs, not 0 < needed <= len(runs)


def _cache_bytes(device: Device) -> int:
    """All of its caches together, or zero if it does not tell."""
    described = device.describe()
    levels = (cache["bytes"] * cache["count"] for cache in described.get("caches", ()))
    return int(sum(levels) or described.get("cache_bytes") or 0)


class _ByCall(Sampler):
    """Each sample is one call. A lap's flush comes with a spare copy's call, which is not timed."""

    flags = ("rotated",)

    def __init__(self, device: Device, runs: Sequence[Launch], flushes: bool) -> None:
        self._flush = device.sampler(runs[-1], cold=True) if flushes else None
        self._lap = [device.sampler(run, cold=False) for run in (runs[:-1] if flushes else runs)]
        self._turns = cycle(self._lap)

    def take(self, count: int) -> list[Sample]:
        samples = []
        for _ in range(count):
            if (turn := next(self._turns)) is self._lap[0] and self._flush:
                self._flush.take(1)
            samples += turn.take(1)
        return samples

    def floor_us(self) -> float:
        return self._lap[0].floor_us()


@dataclass
class _ByLap(Sampler):
    """Each sample is the mean call of a lap, which a card runs from its queue."""

    lap: Sampler
    calls: int

    flags = ("rotated",)

    def take(self, count: int) -> list[Sample]:
        laps = self.lap.take(count)
        return [each._replace(microseconds=each.microseconds / self.calls) for each in laps]

    def floor_us(self) -> float:
        return self.lap.floor_us() / self.calls

    def launch_us(self) -> float | None:
        return (whole := self.lap.launch_us()) and whole / self.calls
