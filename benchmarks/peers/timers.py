"""Our timer and its peer, and taking turns between any of them."""

import math
import statistics
import timeit
from collections.abc import Callable, Mapping
from importlib import import_module

from layermark.devices.base import Device, Launch, Sample

Watch = Callable[[], float]  # the median of some new samples, in microseconds
PeerTimer = Callable[[Launch], Watch]

_TURN_US = 5000
_MOST_SAMPLES = 16  # in a turn


def in_turns(watches: Mapping[str, Watch], turns: int) -> dict[str, float]:
    """Each one's median turn. The order swings back and forth, so that a drift favours none."""
    times: dict[str, list[float]] = {name: [] for name in watches}
    for turn in range(1 + turns):
        for name in reversed(times) if turn % 2 else times:
            times[name].append(watches[name]())
    return {name: statistics.median(each[1:]) for name, each in times.items()}  # one warms up


def _count(call_us: float) -> int:
    return min(math.ceil(_TURN_US / max(call_us, 1)), _MOST_SAMPLES)


class Sampled:
    """A watch on Layermark's own sampler, with the device's default state of the cache."""

    def __init__(self, device: Device, run: Launch) -> None:
        run()
        self._sampler = device.sampler(run, cold=device.default_cache == "cold")
        self._count = _count(min(sample.microseconds for sample in self._sampler.take(2)))
        self._samples: list[Sample] = []

    def __call__(self) -> float:
        samples = self._sampler.take(self._count)
        self._samples += samples
        return statistics.median(sample.microseconds for sample in samples)

    @property
    def flags(self) -> set[str]:
        samples = self._samples
        flags = {
            "launch_bound": sum(sample.waited_for_host for sample in samples) > len(samples) / 2,
            "throttled": any(each.clocks and each.clocks.throttle_reasons for each in samples),
        }
        return {flag for flag, holds in flags.items() if holds}


def by_timeit(run: Launch) -> Watch:
    timer = timeit.Timer(run)
    count = _count(1e6 * timer.timeit(1))
    return lambda: 1e6 * statistics.median(timer.repeat(count, 1))


def by_do_bench() -> PeerTimer:
    """Triton's timer. It flushes the cache and records its events on PyTorch's current stream."""
    # Initialising this driver would need a C compiler and Python's headers. do_bench only asks it
    # for torch.cuda and a buffer to clear.
    driver = object.__new__(import_module("triton.backends.nvidia.driver").CudaDriver)
    import_module("triton.runtime").driver.set_active(driver)
    do_bench = import_module("triton.testing").do_bench

    def watch(run: Launch) -> Watch:
        return lambda: 1000 * do_bench(run, warmup=1, rep=_TURN_US / 1000, return_mode="median")

    return watch
