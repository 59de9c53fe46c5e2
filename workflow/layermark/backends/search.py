"""Choosing among a library's candidates: what `algorithm` and `workspace_limit` mean."""

import math
import resource
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import TypeVar

from layermark.backends.kernel import Candidate, Kernel, Request
from layermark.core.errors import Unsupported
from layermark.devices.base import Device, Launch, RaceRules

T = TypeVar("T")

OPEN_CHOICES = ("fastest", "heuristic", "all")
_MOST_TRIAL_SAMPLES = 100
_FIRST_CALL_US = 500  # what a first call may spend on waking threads
_STRAY_PAGE_FAULTS = 16  # with more, a call has touched new buffers or compiled code


def choose(offered: Sequence[Candidate], request: Request, device: Device) -> Kernel:
    failed = set()

    def trial_us(candidate: Candidate, best_us: float = math.inf) -> float:
        try:
            with ExitStack() as cleanup:
                return _least_us(candidate.build(cleanup), request, device, best_us)
        except (Unsupported, MemoryError):  # if none runs, the one that is built says why
            return math.inf
        except RuntimeError:  # after a fault of the device itself, the winner fails too
            failed.add(candidate.implementation)
            return math.inf

    field = admitted(offered, request)
    if request.options.algorithm == "heuristic" and not request.pinned:
        if request.rejected:
            raise Unsupported("the heuristic has no second choice")
        winner = next((each for each in field[:-1] if trial_us(each) < math.inf), field[-1])
    else:
        # Reference kernels can take minutes, so they are a last resort and are not raced.
        field = [each for each in field if not each.is_reference] or field[:1]
        winner = race(field, trial_us, device.race_rules)
    kernel = winner.build(request.cleanup)
    return replace(kernel, flags=(*kernel.flags, "another_failed")) if failed else kernel


def admitted(offered: Sequence[Candidate], request: Request) -> list[Candidate]:
    """Those that the request's options allow. Raises `Unsupported` if there is none."""
    wanted, limit = request.pinned or request.options.algorithm, request.options.workspace_limit
    field = [c for c in _named(offered, wanted) if limit is None or c.workspace_bytes <= limit]
    if field := [each for each in field if each.implementation not in request.rejected]:
        return field
    if wanted == "dnnmark" and not _named(offered, wanted):
        raise Unsupported("DNNMark's algorithms are those of the backend cudnn")
    named = "" if wanted in OPEN_CHOICES else f" '{wanted}'"
    within = "" if limit is None else f" within {limit} bytes of workspace"
    names = dict.fromkeys(each.algorithm or each.implementation for each in offered)
    others = f"; it has {', '.join(names)}" if names else ""
    raise Unsupported(f"the library has no algorithm{named} for this case{within}{others}")


def _named(offered: Sequence[Candidate], wanted: str) -> Sequence[Candidate]:
    if wanted in OPEN_CHOICES:
        return offered
    if wanted == "dnnmark":
        return [each for each in offered if each.is_dnnmarks]
    exact = [each for each in offered if each.implementation.lower() == wanted.lower()]
    return exact or [each for each in offered if each.algorithm.lower() == wanted.lower()]


def race(field: Sequence[T], trial_us: Callable[[T, float], float], rules: RaceRules) -> T:
    """The first of those that are left. Each counts by its best heat, not by a disturbed one.

    A trial is told the best time so far, unless it is the favourite's.
    """
    # The favourites run last, when a device that was idle has raised its clock; or else first, to
    # set the time by which first calls are judged.
    order = sorted(range(len(field)), reverse=not rules.first_call_cut)
    times = dict.fromkeys(order, math.inf)
    for heat, cut in enumerate(rules.cuts, 1):
        if len(times) == 1:
            break
        for at in times:
            times[at] = min(times[at], trial_us(field[at], min(times.values()) if at else math.inf))
        spared = max(cut, rules.favourites_cut) if heat < len(rules.cuts) else cut
        best = min(times.values())
        times = {at: own for at, own in times.items() if own <= (cut if at else spared) * best}
        if heat >= rules.least_heats and times[min(times)] <= rules.cuts[-1] * best:
            break
    return field[min(times)]


def _least_us(kernel: Kernel, request: Request, device: Device, best_us: float) -> float:
    rules, first_us = device.race_rules, _undisturbed_us(kernel.run, device)
    if rules.first_call_cut and first_us > rules.first_call_cut * best_us + _FIRST_CALL_US:
        return first_us
    cold = request.options.cache == "cold"
    sampler = device.sampler(kernel.run, cold=cold, capturable=kernel.capturable)
    started = time.perf_counter()
    samples = sampler.take(1)
    count = int(rules.trial_seconds / (time.perf_counter() - started))
    samples += sampler.take(min(count, _MOST_TRIAL_SAMPLES))
    return min(sample.microseconds for sample in samples)


def _undisturbed_us(run: Launch, device: Device) -> float:
    """One call, less the time for which other work held it up. Zero if it had setting up to do."""
    displaced, faults, started = device.seconds_displaced(), _page_faults(), time.perf_counter()
    run()
    seconds = time.perf_counter() - started
    if _page_faults() - faults > _STRAY_PAGE_FAULTS:
        return 0
    return 1e6 * (seconds - (device.seconds_displaced() - displaced))


def _page_faults() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt
