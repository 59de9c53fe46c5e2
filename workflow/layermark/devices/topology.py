"""How the host's CPUs share physical cores, caches, sockets and memory, as Linux reports it."""

from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

SYSTEM = Path("/sys/devices/system/cpu")


class Cache(NamedTuple):
    """One data cache, such as the L2 of one core."""

    level: int
    size_bytes: int
    cpus: frozenset[int]


def read_kernel_file(path: Path) -> str:
    """Empty if it is missing: containers and virtual machines hide many of these files."""
    try:
        return path.read_text().strip()
    except OSError:
        return ""


def _cpu_list(path: Path) -> frozenset[int]:
    """Reads a list such as `0-3,8`."""
    spans = [span.split("-") for span in read_kernel_file(path).split(",") if span]
    return frozenset(cpu for span in spans for cpu in range(int(span[0]), int(span[-1]) + 1))


def core_of(cpu: int) -> int:
    """Names a physical core by the first of its hardware threads."""
    return min(_cpu_list(SYSTEM / f"cpu{cpu}/topology/thread_siblings_list"), default=cpu)


def socket_of(cpu: int) -> int:
    return int(read_kernel_file(SYSTEM / f"cpu{cpu}/topology/physical_package_id") or 0)


def numa_node_of(cpu: int) -> int:
    links = (SYSTEM / f"cpu{cpu}").glob("node[0-9]*")
    return next((int(link.name.removeprefix("node")) for link in links), 0)


def physical_cores_first(cpus: Collection[int]) -> list[int]:
    """One hardware thread of each core, a NUMA node at a time, and then the other threads."""
    taken, turn = Counter[int](), {}
    for cpu in sorted(cpus):
        taken[core := core_of(cpu)] += 1
        turn[cpu] = taken[core]
    return sorted(cpus, key=lambda cpu: (turn[cpu], socket_of(cpu), numa_node_of(cpu), cpu))


def data_caches(cpus: Collection[int]) -> list[Cache]:
    """Each data cache that one of these CPUs uses, from the innermost level outwards."""
    caches = set()
    for cpu in cpus:
        for folder in (SYSTEM / f"cpu{cpu}/cache").glob("index*"):
            kibibytes = read_kernel_file(folder / "size").rstrip("K")
            if kibibytes and read_kernel_file(folder / "type") != "Instruction":
                level = int(read_kernel_file(folder / "level"))
                sharers = _cpu_list(folder / "shared_cpu_list") | {cpu}
                caches.add(Cache(level, int(kibibytes) << 10, sharers))
    return sorted(caches, key=lambda cache: (cache.level, min(cache.cpus)))
