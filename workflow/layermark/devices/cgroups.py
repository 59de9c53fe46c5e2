"""The limits that a container or a cluster's job puts on this process, in cgroup v1 or v2."""

import math
from collections.abc import Iterator
from pathlib import Path

from layermark.devices.topology import read_kernel_file

MOUNT = Path("/sys/fs/cgroup")
MEMBERSHIP = Path("/proc/self/cgroup")


def _groups(controller: str) -> Iterator[Path]:
    """This process's group and those above it. Slurm limits the job, which is some levels up."""
    for line in read_kernel_file(MEMBERSHIP).splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):  # v2 names none
            group = Path(name.lstrip("/"))
            yield from (MOUNT / controllers / each for each in (group, *group.parents))


def _words(group: Path, *files: str) -> list[str]:
    return [word for file in files for word in read_kernel_file(group / file).split()]


def core_quotas() -> Iterator[int]:
    """How many cores' worth of time each limited group may use, rounded up."""
    for group in _groups("cpu"):
        match _words(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"):
            case [quota, period] if quota.isdigit():
                yield math.ceil(int(quota) / int(period))


def memory_headrooms() -> Iterator[int]:
    """The bytes that each limited group has left. The page cache counts as free."""
    for group in _groups("memory"):
        match _words(group, "memory.max", "memory.limit_in_bytes"):
            case [limit] if limit.isdigit():
                words = _words(group, "memory.stat")
                used = dict(zip(words[::2], words[1::2], strict=True))
                yield int(limit) - int(used.get("anon") or used.get("total_rss") or 0)
