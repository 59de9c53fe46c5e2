"""Whether a workload's weights exceed the cache, so that its layers read them from memory."""

from collections.abc import Iterable
from functools import cache

from layermark.core.case import Case
from layermark.devices.host import allowed_cores
from layermark.devices.topology import data_caches
from layermark.workloads.source_layer import SourceLayer

# For a cluster, whose runs are planned before its nodes are known.
_ASSUMED_CACHE_BYTES = 32 << 20


@cache
def cache_bytes(is_here: bool) -> int:
    """Of the CPU's last level."""
    caches = data_caches(allowed_cores()) if is_here else []
    last = max((cache.level for cache in caches), default=0)
    return sum(c.size_bytes for c in caches if c.level == last) or _ASSUMED_CACHE_BYTES


def resident_bytes(cases: Iterable[tuple[SourceLayer, Case]], counts_layers: bool) -> int:
    """In the largest format that is asked for, so that all of a workload's sums are timed alike.

    Unless `counts_layers`, a count may be of calls, which share their weights.
    """
    largest: dict[object, int] = {}
    for item, case in cases:
        key, size = (
            (item.name, item.layer),
            case.resident_bytes * (item.count if counts_layers else 1),
        )
        largest[key] = max(largest.get(key, 0), size if item.count else 0)
    return sum(largest.values())
