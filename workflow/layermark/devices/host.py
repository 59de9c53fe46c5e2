"""The CPU as a device."""

import math
import os
import platform
import re
import statistics
import time
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from layermark.core.tensors import Array
from layermark.devices.base import Budget, Device, Launch, RaceRules, Sample, Sampler, do_nothing

CORES_VARIABLE = "LAYERMARK_WORKER_CORES"
# For libraries that allocate nothing in a timed call.
KEPT_HEAP = {
    # Freed memory is kept for the next case: touching new pages takes longer than filling them.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(256 << 20),
    # Or a kernel would have huge pages, and run faster, whenever it reused a large array's memory.
    "NUMPY_MADVISE_HUGEPAGE": "0",
}

_CGROUP = Path("/sys/fs/cgroup")
_ASSUMED_CACHE_BYTES = 128 << 20  # where the kernel does not tell


def _read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""


def _field(text: str, name: str) -> str:
    match = re.search(rf"^{name}\s*:?\s+(.*)$", text, re.MULTILINE)
    return match[1] if match else ""


def allowed_cores() -> set[int]:
    """A worker is told its own: under OMP_PROC_BIND, loading OpenMP narrows its affinity to one."""
    told = os.environ.get(CORES_VARIABLE)
    return set(map(int, told.split())) if told else os.sched_getaffinity(0)


def usable_cores() -> int:
    """The cores that this process may use, under its affinity and its container's quota."""
    cores = len(allowed_cores())
    quota, _, period = _read(_CGROUP / "cpu.max").partition(" ")
    return min(cores, math.ceil(int(quota) / int(period))) if quota.isdigit() else cores


def _largest_cache_bytes() -> int:
    files = Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size")
    return max((int(_read(file).rstrip("K")) << 10 for file in files), default=_ASSUMED_CACHE_BYTES)


@dataclass
class _Stopwatch(Sampler):
    run: Launch
    before_each: Launch

    def take(self, count: int) -> list[Sample]:
        samples, run, clock = [], self.run, time.perf_counter_ns
        for _ in range(count):
            self.before_each()
            start = clock()
            run()
            elapsed = clock() - start
            samples.append(Sample(elapsed / 1000))
        return samples

    def floor_us(self) -> float:
        return statistics.median(
            s.microseconds for s in _Stopwatch(do_nothing, do_nothing).take(25)
        )


class Host(Device):
    kind = "cpu"
    # Times settle within 20 ms. Rounds differ far more than samples do, so each is kept short.
    budget = Budget(warm_up=0.02, least_sampling=0.06, most_sampling=0.08)
    default_cache = "hot"
    # A busy machine can slow one trial severalfold. A later candidate must win clearly, and stay
    # ahead for several heats, or noise would pick another one each run.
    race_rules = RaceRules(
        0.005, (1.3, 1.1, 1.03, 1.03, 1.03), favourites_cut=4, least_heats=2, first_call_cut=1.3
    )

    def describe(self) -> dict[str, Any]:
        cpu = _read(Path("/proc/cpuinfo"))
        model = [_field(cpu, name) for name in ("cpu family", "model(?! name)", "CPU part")]
        governor = _read(Path("/sys/devices/system/cpu/cpu0/cpufreq/scaling_governor"))
        return {
            "name": _field(cpu, "model name") or platform.machine(),
            # Virtual machines give one name to many generations.
            "model": "/".join(filter(None, model)),
            "cores": usable_cores(),
            "cache_bytes": _largest_cache_bytes(),
            "clock_mhz": _field(cpu, "cpu MHz") or None,
            "governor": governor or None,
        }

    def free_bytes(self) -> int:
        free = int(_field(_read(Path("/proc/meminfo")), "MemAvailable").split()[0]) << 10
        limit = _read(_CGROUP / "memory.max")
        if limit.isdigit():
            return min(free, int(limit) - int(_field(_read(_CGROUP / "memory.stat"), "anon")))
        return free

    def sampler(self, run: Launch, *, cold: bool, capturable: bool = True) -> Sampler:
        return _Stopwatch(run, self._evict if cold else do_nothing)

    def seconds_displaced(self) -> float:
        # Each thread's time in the run queue. A parallel kernel waits for any of its threads.
        counters = (_read(file).split() for file in Path("/proc/self/task").glob("*/schedstat"))
        return sum(int(fields[1]) for fields in counters if fields) / 1e9

    @cached_property
    def _ballast(self) -> Array:
        return np.ones(2 * _largest_cache_bytes() // 8, np.int64)

    def _evict(self) -> None:
        """Read twice the largest cache from every core, since each has caches of its own."""
        affinity = os.sched_getaffinity(0)
        for core in allowed_cores():
            os.sched_setaffinity(0, {core})
            self._ballast[::8].sum()  # one word of each cache line
        os.sched_setaffinity(0, affinity)
