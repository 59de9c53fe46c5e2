"""What runs will take, from their FLOPs and bytes: for a scheduler's requests and a dry run."""

import math
from collections.abc import Sequence
from datetime import timedelta
from typing import NamedTuple

from layermark.backends import backend_type
from layermark.core.case import Run, kind_of
from layermark.measure.trial import memory_needs


class _Pace(NamedTuple):
    """Of a modest device, with rates in a second."""

    start_seconds: float  # of a worker
    sampling_seconds: float  # of a round of a quick kernel, with its warm-up
    first_seconds: float  # what the first round adds
    kernel_flops: float
    kernel_bytes: float
    reference_flops: float
    reference_bytes: float
    worker_bytes: int  # of the host's memory, for the libraries and a reference's pieces


# The CPU's agree with runs on two cores. The GPU's follow from the timer's limits and from
# a data-centre card's order of magnitude, and have not been held against a run.
_PACES = {
    "cpu": _Pace(0.3, 0.11, 0.05, 1e11, 1e10, 2e10, 1e8, 1 << 30),
    "gpu": _Pace(5.0, 0.35, 1.5, 1e13, 5e11, 1e12, 1e9, 4 << 30),
}
_HANDLING_BYTES = 3e8  # a second: making inputs, and reading and hashing outputs
_CALLS = 3  # of a slow kernel in a round
_RACED_CALLS = 12
_EVICTION_SECONDS = 0.2  # before each cold call: a two-socket server reads 1 to 2 GB
_ALL_ALGORITHMS = 6  # rows that `algorithm: all` typically stands for


def _kind(run: Run) -> str:
    return kind_of(run.options.device)


def _pace(run: Run) -> _Pace:
    return _PACES.get(_kind(run), _PACES["gpu"])  # which stands for every kind of card


def _needs(runs: Sequence[Run]) -> list[tuple[int, int]]:
    return [memory_needs(run.case, _kind(run)) for run in runs]


def _run_seconds(run: Run, rounds: int, moved: int) -> float:
    pace, case, flops = _pace(run), run.case, run.case.flops
    reference = flops / pace.reference_flops + moved / pace.reference_bytes
    tuned = flops / pace.kernel_flops + moved / pace.kernel_bytes
    call = tuned if backend_type(run.backend).is_tuned else reference / 4
    each_round = pace.sampling_seconds + _CALLS * call + moved / _HANDLING_BYTES
    search = _RACED_CALLS * call if case.layer.has_algorithms else 0
    rows = _ALL_ALGORITHMS if run.options.algorithm == "all" else 1
    return rows * (pace.first_seconds + search + reference + rounds * each_round)


def job_seconds(runs: Sequence[Run], rounds: int) -> float:
    """For a scheduler, whose node may be a large one that takes long to empty its caches."""
    cold = sum(_kind(run) == "cpu" and run.options.cache == "cold" for run in runs)
    evictions = cold * (rounds * _CALLS + _RACED_CALLS)
    return _job_seconds(runs, rounds, _needs(runs)) + evictions * _EVICTION_SECONDS


def _job_seconds(runs: Sequence[Run], rounds: int, needs: Sequence[tuple[int, int]]) -> float:
    starts = 1 + rounds * len({(run.contender, run.options.threads) for run in runs})
    each = (_run_seconds(run, rounds, own) for run, (own, _) in zip(runs, needs, strict=True))
    return starts * _pace(runs[0]).start_seconds + sum(each)


def job_bytes(runs: Sequence[Run]) -> int:
    """Of the host's memory. Beside the tensors come workspaces, and weights in float64."""
    return _pace(runs[0]).worker_bytes + 3 * max(on_host for _, on_host in _needs(runs))


def describe(jobs: Sequence[Sequence[Run]], rounds: int) -> list[str]:
    """`jobs` have the runs that are still to be measured."""
    lines = [f"Still to measure: {sum(map(len, jobs))}. Jobs for that: {len(jobs)}."]
    if not jobs:
        return lines
    seconds, largest = [], dict[str, tuple[int, str]]()
    for runs in jobs:
        kind, needs = _kind(runs[0]), _needs(runs)
        seconds.append(_job_seconds(runs, rounds, needs))
        sizes = (on_host if kind == "cpu" else own for own, on_host in needs)
        named = zip(sizes, (run.case.id for run in runs), strict=True)
        largest[kind] = max(largest.get(kind, (0, "")), *named)
    total, longest = (timedelta(seconds=math.ceil(each(seconds))) for each in (sum, max))
    lines.append(f"Estimated time: {total} in all, and {longest} for the longest job.")
    for kind, (size, case) in largest.items():
        mebibytes = f"{math.ceil(size / 2**20):,} MiB"
        lines.append(f"Largest memory need on a {kind.upper()}: {mebibytes}, for {case}.")
    return lines
