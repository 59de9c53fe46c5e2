"""One round's samples: warm up by time, then sample until the median is tight, under a cap."""

import math
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

from layermark.backends.base import Device, Launch, Sample

_LEAST_SAMPLES = 10
_MOST_SAMPLES = 1000
_LEAST_SECONDS = 0.02
_MOST_SECONDS = 0.25
_TIGHT = 0.005  # half the width of the median's 95% interval, relative to the median
_CONTENDED = 0.05  # of the time, spent waiting for a core that another process holds
_SHORT_US = 10  # below this, making the call or the events is a large share of the time


@dataclass(frozen=True)
class Timing:
    samples_us: tuple[float, ...]
    flags: tuple[str, ...]


Timer = Callable[[Device, Launch, bool], Timing]


def time_once(device: Device, run: Launch, cold: bool) -> Timing:
    """For checking what a kernel computes, the device's timer included. Not a measurement."""
    return _summary(device.time(run, 1, cold=cold))


def time_kernel(device: Device, run: Launch, cold: bool) -> Timing:
    """`run` must have been called once already, so that nothing is left to initialise."""
    started, displaced = time.perf_counter(), device.seconds_displaced()
    samples = device.time(run, 1, cold=cold)
    # A call that outlasts the cap is its own warm-up.
    if samples[0].microseconds < _MOST_SECONDS * 1e6:
        calls = 1
        while (spent := time.perf_counter() - started) < device.warm_up_seconds:
            count = _next_batch(calls, spent, device.warm_up_seconds)
            calls += len(device.time(run, count, cold=cold))
        started, displaced = time.perf_counter(), device.seconds_displaced()
        samples = _sample(device, run, cold)
    displaced = device.seconds_displaced() - displaced
    return _summary(samples, contended=displaced > _CONTENDED * (time.perf_counter() - started))


def _summary(samples: list[Sample], contended: bool = False) -> Timing:
    times = tuple(float(f"{sample.microseconds:.6g}") for sample in samples)
    waited = sum(sample.waited_for_host for sample in samples) > len(samples) / 2
    flags = {"launch_bound": waited or statistics.median(times) < _SHORT_US, "contended": contended}
    return Timing(times, tuple(flag for flag, holds in flags.items() if holds))


def _sample(device: Device, run: Launch, cold: bool) -> list[Sample]:
    started = time.perf_counter()
    samples = device.time(run, 1, cold=cold)
    while len(samples) < _MOST_SAMPLES and (spent := time.perf_counter() - started) < _MOST_SECONDS:
        if spent >= _LEAST_SECONDS and _is_tight([sample.microseconds for sample in samples]):
            break
        count = min(_next_batch(len(samples), spent, _MOST_SECONDS), _MOST_SAMPLES - len(samples))
        samples += device.time(run, count, cold=cold)
    return samples


def _next_batch(done: int, spent: float, budget: float) -> int:
    """Double the count so far, unless that would overrun the budget."""
    return min(done, math.ceil(done * (budget - spent) / spent))


def _is_tight(times: list[float]) -> bool:
    if len(times) < _LEAST_SAMPLES:
        return False
    lower, median, upper = statistics.quantiles(times)
    return 1.57 * (upper - lower) / math.sqrt(len(times)) <= _TIGHT * median  # a box plot's notch
