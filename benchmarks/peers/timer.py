"""Our timer against Triton's `do_bench`, or `timeit` on a CPU, on the very same kernels.

This cannot be a race, whose contenders all have our timer. It runs in a process of its own, which
takes its context off the card when it ends.
"""

import math
import statistics
import timeit
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from importlib import import_module
from pathlib import Path

from benchmarks.peers.goals import Ratio, load_ratios, save_ratios
from layermark.backends import backend_type
from layermark.cli._terminal import tell
from layermark.core.case import Case, Options, Run, kind_of, ordinal_of
from layermark.core.contender import Contender
from layermark.devices.base import Device, Launch
from layermark.devices.gpu import Gpu
from layermark.devices.host import usable_cores
from layermark.measure.round import measure_with
from layermark.measure.supervisor import take_device
from layermark.measure.timer import time_once
from layermark.measure.worker import describe

Watch = Callable[[], float]  # the median of some new samples, in microseconds

_TURNS = 6
_TURN_US = 5000
_MOST_SAMPLES = 16  # in a turn


def compare_timers(cases: Sequence[Case], name: str, device: str, file: Path) -> None:
    """Goes on from what `file` holds, and saves it after each case."""
    kind, ordinal, contender = kind_of(device), ordinal_of(device), Contender(name)
    backend, ratios = backend_type(name).on(kind, ordinal), load_ratios(cases, file)
    card = device if kind == "cpu" else f"{kind}:{ordinal}"
    options = Options(card, backend.device.default_cache, usable_cores() if kind == "cpu" else None)
    with take_device((contender, card), describe(backend), tell):
        theirs = _do_bench(backend.device, ordinal) if isinstance(backend.device, Gpu) else _timeit
        for at, case in enumerate(cases):
            if not ratios[at].gap:
                continue
            times: dict[str, float] = {}

            def compare(run: Launch, times: dict[str, float] = times) -> None:
                times |= in_turns({"ours": _sampled(backend.device, run), "peer": theirs(run)})

            result = measure_with(time_once, backend, Run(case, contender, options), None, compare)
            ratio = Ratio(case, name, result.implementation, f"{result.status}: {result.reason}")
            ratios[at] = ratio.timed(times["ours"], times["peer"]) if times else ratio
            save_ratios(ratios, file)


def in_turns(watches: Mapping[str, Watch]) -> dict[str, float]:
    """Each one's median turn. The order swings back and forth, so that a drift favours none."""
    times: dict[str, list[float]] = {name: [] for name in watches}
    for turn in range(1 + _TURNS):
        for name in reversed(times) if turn % 2 else times:
            times[name].append(watches[name]())
    return {name: statistics.median(each[1:]) for name, each in times.items()}  # one warms up


def _count(call_us: float) -> int:
    return min(math.ceil(_TURN_US / max(call_us, 1)), _MOST_SAMPLES)


def _sampled(device: Device, run: Launch) -> Watch:
    sampler = device.sampler(run, cold=device.default_cache == "cold")
    count = _count(min(sample.microseconds for sample in sampler.take(2)))
    return lambda: statistics.median(sample.microseconds for sample in sampler.take(count))


def _timeit(run: Launch) -> Watch:
    timer = timeit.Timer(run)
    count = _count(1e6 * timer.timeit(1))
    return lambda: 1e6 * statistics.median(timer.repeat(count, 1))


def _do_bench(gpu: Gpu, ordinal: int) -> Callable[[Launch], Watch]:
    """Triton's timer flushes the cache and records its events on PyTorch's current stream."""
    cuda = import_module("torch").cuda
    cuda.set_device(ordinal)
    cuda.set_stream(cuda.ExternalStream(gpu.stream.ptr))
    # Initialising this driver would need a C compiler and Python's headers, which GPU hosts often
    # lack. do_bench only asks it for torch.cuda and a buffer to clear.
    driver = object.__new__(import_module("triton.backends.nvidia.driver").CudaDriver)
    import_module("triton.runtime").driver.set_active(driver)
    settings = {"warmup": 1, "rep": _TURN_US / 1000, "return_mode": "median"}
    milliseconds = partial(import_module("triton.testing").do_bench, **settings)
    return lambda run: lambda: 1000 * milliseconds(run)
