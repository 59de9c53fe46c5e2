"""One round's samples: warm up by time, then sample until the median is tight, under a cap."""

import math
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from layermark.core.result import Conditions, known_median
from layermark.devices.base import Budget, Device, Sample, Sampler
from layermark.devices.host import page_faults
from layermark.measure.protocol import Turn

_LEAST_SAMPLES = 10
_MOST_SAMPLES = 1000
_LONG_US = 250_000  # a call that takes longer is its own warm-up
_SETTLING_CALLS, _SETTLING_SECONDS, _TELLING_FAULTS = 10, 0.15, 32
_TURN_SECONDS = 0.002
_MOST_TURN_SAMPLES = 25
_REWARM_SECONDS = 0.0005
_SELF_WARMING_SECONDS = 0.02  # beside a call this long, refilling the caches takes no time
_TIGHT = 0.005  # half the width of the median's 95% interval, relative to the median
_CONTENDED = 0.05  # of the time, spent waiting for a core that another process holds
_BUSY = 0.4  # and this much disturbs a round even where a few samples took all of it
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


def time_kernel(device: Device, sampler: Sampler, partners: int = 0) -> Timing:
    others, budget = _strangers(device, partners), sampler.budget or device.budget
    faults = page_faults()
    with _Watch(device) as watch:
        samples = sampler.take(1)
    if samples[0].microseconds < _LONG_US:
        if (left := budget.warm_up - watch.seconds) > watch.seconds / 2:
            _warm_up(sampler, left)
        _settle_heap(device, sampler, faults)
        with _Watch(device) as watch:
            samples = _sample(sampler, budget)
    return _timing(sampler, samples, watch, others or _strangers(device, partners))


def time_in_turns(
    device: Device, sampler: Sampler, next_turn: Callable[[Turn], bool], partners: int
) -> Timing:
    """`next_turn` reports on a turn, and waits while the partners have theirs."""
    budget, faults = sampler.budget or device.budget, page_faults()
    call_seconds = _warm_up(sampler, budget.warm_up / 2)
    if call_seconds < _SETTLING_SECONDS:
        _settle_heap(device, sampler, faults)
    wanted_seconds = max(budget.least_sampling, budget.most_sampling / 2)
    count = min(math.ceil(_TURN_SECONDS / call_seconds), _MOST_TURN_SAMPLES)
    # The partners have had the caches, and our threads have slept.
    untimed = min(math.ceil(_REWARM_SECONDS / call_seconds), 4 * _MOST_TURN_SAMPLES)
    samples: list[Sample] = []
    watch, turn = _Watch(device), Turn()
    while next_turn(turn):
        sampler.take(untimed if call_seconds < _SELF_WARMING_SECONDS else 0)
        with watch:
            own = sampler.take(count)
        samples += own
        median = statistics.median(sample.microseconds for sample in own)
        turn = Turn(
            median, max(watch.seconds, _TURN_SECONDS * len(samples) / count) / wanted_seconds
        )
    return _timing(sampler, samples, watch, _strangers(device, partners))


def _strangers(device: Device, partners: int) -> int | None:
    """The processes on the device that are not ours, if it can tell."""
    others = device.other_processes()
    return others and max(0, others - partners)


@dataclass
class _Watch:
    """Adds up the time within its `with` blocks, and how long other work held the device then."""

    device: Device
    seconds: float = 0.0
    displaced_seconds: float = 0.0

    def __enter__(self) -> "_Watch":
        self.displaced_seconds -= self.device.seconds_displaced()
        self.seconds -= time.perf_counter()
        return self

    def __exit__(self, *_: object) -> None:
        self.seconds += time.perf_counter()
        self.displaced_seconds += self.device.seconds_displaced()


def _warm_up(sampler: Sampler, seconds: float) -> float:
    """Makes at least one call. Returns the seconds that one took in the last batch."""
    started, calls, batch = time.perf_counter(), 0, 1
    while True:
        batch_started = time.perf_counter()
        calls += len(sampler.take(batch))
        if (spent := time.perf_counter() - started) >= seconds:
            return (time.perf_counter() - batch_started) / batch
        batch = _next_batch(calls, spent, seconds)


def _settle_heap(device: Device, sampler: Sampler, faults: int) -> None:
    """Goes on warming up while calls take fresh pages. `faults` is the count before the last ones.

    glibc reuses a freed, aligned block only after about seven calls have each taken a new one.
    """
    started = time.perf_counter()
    for _ in range(_SETTLING_CALLS if device.kind == "cpu" else 0):
        is_settled = page_faults() - faults < _TELLING_FAULTS
        if is_settled or time.perf_counter() - started > _SETTLING_SECONDS:
            return
        faults = page_faults()
        sampler.take(1)


def _has_waited(samples: list[Sample], watch: _Watch) -> bool:
    """Whether other work took the cores for long, or for more than the outliers account for."""
    median = statistics.median(sample.microseconds for sample in samples)
    in_outliers = sum(max(0, sample.microseconds - median) for sample in samples) / 1e6
    is_in_median = watch.displaced_seconds - in_outliers > _CONTENDED * watch.seconds
    return is_in_median or watch.displaced_seconds > _BUSY * watch.seconds


def _timing(sampler: Sampler, samples: list[Sample], watch: _Watch, others: int | None) -> Timing:
    is_disturbed = bool(others) or _has_waited(samples, watch)
    conditions = replace(_conditions(sampler, samples, others), is_disturbed=is_disturbed)
    median = statistics.median(sample.microseconds for sample in samples)
    waited = sum(sample.waited_for_host for sample in samples) > len(samples) / 2
    flags = {
        "launch_bound": waited or median < max(_SHORT_US, conditions.launch_us or 0),
        "contended": is_disturbed,
        "throttled": conditions.throttle_reasons,
    }
    raised = (flag for flag, holds in flags.items() if holds)
    return Timing(_times(samples), (*raised, *sampler.flags), conditions)


def with_energy(device: Device, sampler: Sampler, timer: Timer = time_kernel) -> Timing:
    timing = timer(device, sampler)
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
