"""The CPU as a device."""

import os
import platform
import re
import resource
import statistics
import time
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from layermark.core.tensors import Array
from layermark.devices import cgroups, topology
from layermark.devices.base import (
    Budget,
    Device,
    Launch,
    Sample,
    Sampler,
    SearchRules,
    do_nothing,
    in_turn,
)
from layermark.devices.run_queue import RunQueue
from layermark.devices.topology import read_kernel_file

CORES_VARIABLE = "LAYERMARK_WORKER_CORES"
# For libraries that allocate nothing in a timed call.
KEPT_HEAP = {
    # Freed memory is kept for the next case: touching new pages takes longer than filling them.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(256 << 20),
    # Or a kernel would have huge pages, and run faster, whenever it reused a large array's memory.
    "NUMPY_MADVISE_HUGEPAGE": "0",
}

_ASSUMED_CACHE_BYTES = 128 << 20  # where the kernel does not tell
_PAGE_BYTES = 4096
_FEW_CORES = 8


def _field(text: str, name: str) -> str:
    match = re.search(rf"^{name}\s*:?\s+(.*)$", text, re.MULTILINE)
    return match[1] if match else ""


def page_aligned(size_bytes: int) -> Array:
    """Uninitialised bytes for a tensor, starting on a page.

    A load waits for an earlier store whose address agrees in its low 12 bits. With tensors at any
    offset that the heap happens to give, a streaming kernel's time varies by half between rounds.
    """
    padded = np.empty(size_bytes + _PAGE_BYTES, np.uint8)
    return padded[-padded.ctypes.data % _PAGE_BYTES :][:size_bytes]


def page_faults() -> int:
    """Of this process so far."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt


def int8_saturates() -> bool:
    """An x86 CPU without VNNI sums pairs of int8 products in 16 bits, which can overflow."""
    flags = _field(read_kernel_file(Path("/proc/cpuinfo")), "flags").split()
    return "avx2" in flags and {"avx_vnni", "avx512_vnni"}.isdisjoint(flags)


def allowed_cores() -> set[int]:
    """A worker is told its own: under OMP_PROC_BIND, loading OpenMP narrows its affinity to one."""
    told = os.environ.get(CORES_VARIABLE)
    return set(map(int, told.split())) if told else os.sched_getaffinity(0)


def pinning_order() -> list[int]:
    """The allowed CPUs, one of each physical core first. N threads belong on the first N."""
    return topology.physical_cores_first(allowed_cores())


def usable_cores() -> int:
    """The hardware threads that this process may use, under its affinity and its CPU quota."""
    return min([len(allowed_cores()), *cgroups.core_quotas()])


def _describe_caches(caches: list[topology.Cache]) -> list[dict[str, int]]:
    """One entry for each level. Where cores differ, it describes the level's largest caches."""
    kinds = Counter((cache.level, cache.size_bytes, len(cache.cpus)) for cache in caches)
    by_level = {
        level: {"level": level, "bytes": size, "shared_by": sharers, "count": count}
        for (level, size, sharers), count in sorted(kinds.items())
    }
    return list(by_level.values())


def eviction_reads() -> list[tuple[int, int]]:
    """Which CPU reads how many bytes to empty the caches: twice each cache, from one of its CPUs.

    Inner caches come first, since what they drop goes to the outer ones.
    """
    cpus = allowed_cores()
    caches = topology.data_caches(cpus)
    cores = {topology.core_of(cpu): cpu for cpu in sorted(cpus)}
    # A small virtual machine may report one L3 while its CPUs really sit on several.
    if len(cores) <= _FEW_CORES or not caches:
        largest = max((cache.size_bytes for cache in caches), default=_ASSUMED_CACHE_BYTES)
        return [(cpu, 2 * largest) for cpu in cores.values()]
    return [(min(cache.cpus & cpus), 2 * cache.size_bytes) for cache in caches]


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
    # Times settle in about 10 ms. Rounds differ far more than samples do, so each is kept short.
    budget = Budget(warm_up=0.01, least_sampling=0.024, most_sampling=0.03)
    default_cache = "hot"
    # A later candidate must win clearly, or noise would pick another one each run.
    # A hypervisor can pause a core for a few milliseconds, which is longer than a turn.
    search_rules = SearchRules(
        turn_seconds=0.002, margin=1.03, decisive_leads=(2, 1.15, 1.03, 1, 1), stall_us=5000
    )

    def describe(self) -> dict[str, Any]:
        cpu = read_kernel_file(Path("/proc/cpuinfo"))
        model = [_field(cpu, name) for name in ("cpu family", "model(?! name)", "CPU part")]
        governor = read_kernel_file(Path("/sys/devices/system/cpu/cpu0/cpufreq/scaling_governor"))
        cpus = allowed_cores()
        caches = topology.data_caches(cpus)
        return {
            "name": _field(cpu, "model name") or platform.machine(),
            # Virtual machines give one name to many generations.
            "model": "/".join(filter(None, model)),
            "cores": usable_cores(),
            "physical_cores": len(set(map(topology.core_of, cpus))),
            "sockets": len(set(map(topology.socket_of, cpus))),
            "numa_nodes": len(set(map(topology.numa_node_of, cpus))),
            "cache_bytes": max((c.size_bytes for c in caches), default=_ASSUMED_CACHE_BYTES),
            "caches": _describe_caches(caches),
            "clock_mhz": _field(cpu, "cpu MHz") or None,
            "governor": governor or None,
        }

    def free_bytes(self) -> int:
        free = int(_field(read_kernel_file(Path("/proc/meminfo")), "MemAvailable").split()[0]) << 10
        return min([free, *cgroups.memory_headrooms()])

    def sampler(
        self, run: Launch, *, cold: bool, capturable: bool = True, prelude: Launch | None = None
    ) -> Sampler:
        return _Stopwatch(run, in_turn(prelude, self._evict if cold else None))

    def seconds_displaced(self) -> float:
        return self._run_queue.seconds_waited()

    @cached_property
    def _run_queue(self) -> RunQueue:
        return RunQueue()

    @cached_property
    def _ballast(self) -> list[tuple[int, Array]]:
        """For each of the eviction's reads, its CPU and one word of each cache line."""
        reads = eviction_reads()
        words = np.ones(max(size for _, size in reads) // 8, np.int64)
        return [(cpu, words[: size // 8 : 8]) for cpu, size in reads]

    def _evict(self) -> None:
        affinity = os.sched_getaffinity(0)
        with self._run_queue.uncounted():  # on the other cores, the library's threads still spin
            for cpu, lines in self._ballast:
                os.sched_setaffinity(0, {cpu})
                lines.sum()
            os.sched_setaffinity(0, affinity)
