"""One round's samples: warm up by time, then sample until the median is tight, under a cap."""

import math
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from layermark.core.result import Conditions, known_median
from layermark.devices.base import Budget, Device, Sample, Sampler

_LEAST_SAMPLES = 10
_MOST_SAMPLES = 1000
_LONG_US = 250_000  # a call that takes longer is its own warm-up
_TIGHT = 0.005  # half the width of the median's 95% interval, relative to the median
_CONTENDED = 0.05  # of the time, spent waiting for a core that another process holds
_SHORT_US = 10  # below this, making the call or the events is a large share of the time


@dataclass(frozen=True)
class Timing:
    samples_us: tuple[float, ...]
    flags: tuple[str, ...]
    conditions: Conditions


Timer = Callable[[Device, Sampler], Timing]


def time_once(device: Device, sampler: Sampler) -> Timing:
    """For checking what a kernel computes, the device's timer included. Not a measurement."""
    return Timing(_times(sampler.take(1)), (), Conditions())


def time_kernel(device: Device, sampler: Sampler) -> Timing:
    others = device.other_processes()
    started, displaced = time.perf_counter(), device.seconds_displaced()
    samples = sampler.take(1)
    if samples[0].microseconds < _LONG_US:
        calls = 1
        while (spent := time.perf_counter() - started) < device.budget.warm_up:
            calls += len(sampler.take(_next_batch(calls, spent, device.budget.warm_up)))
        started, displaced = time.perf_counter(), device.seconds_displaced()
        samples = _sample(sampler, device.budget)
    displaced = (device.seconds_displaced() - displaced) / (time.perf_counter() - started)
    conditions = _conditions(sampler, samples, others or device.other_processes())
    median = statistics.median(sample.microseconds for sample in samples)
    waited = sum(sample.waited_for_host for sample in samples) > len(samples) / 2
    flags = {
        "launch_bound": waited or median < max(_SHORT_US, conditions.launch_us or 0),
        "contended": displaced > _CONTENDED or conditions.other_processes,
        "throttled": conditions.throttle_reasons,
    }
    raised = (flag for flag, holds in flags.items() if holds)
    return Timing(_times(samples), (*raised, *sampler.flags), conditions)


def with_energy(device: Device, sampler: Sampler) -> Timing:
    timing = time_kernel(device, sampler)
    return replace(timing, conditions=replace(timing.conditions, energy_uj=sampler.energy_uj()))


def _times(samples: list[Sample]) -> tuple[float, ...]:
    return tuple(float(f"{sample.microseconds:.6g}") for sample in samples)


def _conditions(sampler: Sampler, samples: list[Sample], others: int | None) -> Conditions:
    clocks = [sample.clocks for sample in samples if sample.clocks]
    return Conditions(
        floor_us=sampler.floor_us(),
        launch_us=sampler.launch_us(),
        sm_clock_mhz=known_median(each.sm_mhz for each in clocks),
        memory_clock_mhz=known_median(each.memory_mhz for each in clocks),
        other_processes=others,
        throttle_reasons=tuple(sorted({why for each in clocks for why in each.throttle_reasons})),
    )


def _sample(sampler: Sampler, budget: Budget) -> list[Sample]:
    started, least, most = time.perf_counter(), budget.least_sampling, budget.most_sampling
    samples = sampler.take(1)
    while len(samples) < _MOST_SAMPLES and (spent := time.perf_counter() - started) < most:
        if spent >= least and _is_tight([sample.microseconds for sample in samples]):
            break
        count = min(_next_batch(len(samples), spent, most), _MOST_SAMPLES - len(samples))
        samples += sampler.take(count)
    return samples


def _next_batch(done: int, spent: float, budget: float) -> int:
    """Double the count so far, unless that would overrun the budget."""
    return min(done, math.ceil(done * (budget - spent) / spent))


def _is_tight(times: list[float]) -> bool:
    if len(times) < _LEAST_SAMPLES:
        return False
    lower, median, upper = statistics.quantiles(times)
    return 1.57 * (upper - lower) / math.sqrt(len(times)) <= _TIGHT * median  # a box plot's notch
