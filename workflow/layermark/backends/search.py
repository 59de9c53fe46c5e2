"""Choosing among a library's candidates: what `algorithm` and `workspace_limit` mean."""

import math
import statistics
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace

from layermark.backends.kernel import Candidate, Kernel, Request
from layermark.core.errors import Unsupported
from layermark.devices.base import Device, Launch, Sampler
from layermark.devices.host import page_faults

OPEN_CHOICES = ("fastest", "heuristic", "all")
_MOST_TURN_SAMPLES = 100
_STRAY_PAGE_FAULTS = 16  # with more, a first call has touched new buffers or compiled code


class DeviceLost(Exception):
    """A candidate left the device unusable for this process, as an illegal address does."""

    def __init__(self, culprit: str, error: Exception) -> None:
        super().__init__(f"{culprit} left the device unusable: {error}")
        self.culprit = culprit


def choose(offered: Sequence[Candidate], request: Request, device: Device) -> Kernel:
    candidates = admitted(offered, request)
    search = _Search(request, device)
    if request.options.algorithm == "heuristic" and not request.pinned:
        if request.rejected:
            raise Unsupported("the heuristic has no second choice")
        winner = next(filter(search.can_run, candidates[:-1]), candidates[-1])
    else:
        # Reference kernels can take minutes, so they are a last resort and are not timed.
        tuned = [each for each in candidates if not each.is_reference] or candidates[:1]
        winner = search.fastest(tuned) if len(tuned) > 1 else tuned[0]
    return search.described(winner.build(request.cleanup))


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


@dataclass
class _Search:
    """The leader so far stays built, and each further candidate takes turns with it.

    A disturbance then slows both alike, and cannot make the slower one win.
    """

    request: Request
    device: Device
    _built: dict[str, tuple[Sampler, ExitStack]] = field(default_factory=dict)
    _latest_us: dict[str, float] = field(default_factory=dict)
    _times: dict[str, float] = field(default_factory=dict)  # relative to each other
    _failures: dict[str, str] = field(default_factory=dict)
    _lacked_memory: bool = False

    def can_run(self, candidate: Candidate) -> bool:
        try:
            return self._turn_us(candidate) < math.inf
        finally:
            self._release()

    def fastest(self, candidates: Sequence[Candidate]) -> Candidate:
        """The first of them, unless another is clearly faster. If none runs, its build says why."""
        leader = None
        try:
            for candidate in candidates:
                name = candidate.implementation
                if not leader:
                    if self._turn_us(candidate) < math.inf:
                        leader, self._times[name] = candidate, 1.0
                elif (ratio := self._duel(candidate, leader)) < math.inf:
                    self._times[name] = max(ratio, 1e-6) * self._times[leader.implementation]
                    leader = candidate if ratio * self.device.search_rules.margin < 1 else leader
                self._release(keep=leader)
        finally:
            self._release()
        return leader or candidates[0]

    def _duel(self, challenger: Candidate, leader: Candidate) -> float:
        """The challenger's time over the leader's. It ends as soon as one is clearly ahead."""
        rules = self.device.search_rules
        leader_us, ratios = self._latest_us[leader.implementation], []
        for lap, lead in enumerate(rules.decisive_leads):
            if lap % 2:  # C, L C, C, L C: each turn of the challenger is next to one of the leader
                leader_us = self._turn_us(leader)
            hopeless_us = lead * leader_us + rules.stall_us
            own_us = self._turn_us(challenger, give_up_us=hopeless_us)
            if lap and not lap % 2 and own_us < math.inf:
                leader_us = self._turn_us(leader)
            if math.inf in (own_us, leader_us):
                return own_us if own_us == math.inf else 0.0
            ratios.append(own_us / leader_us)
            is_behind = min(ratios) > lead if lap else own_us > hopeless_us
            if is_behind or (lap and max(ratios) * lead * rules.margin < 1):
                break
        return statistics.median(ratios) if len(ratios) > 2 else ratios[-1]

    def _turn_us(self, candidate: Candidate, give_up_us: float = math.inf) -> float:
        """The least time of a few calls. It is infinite if the candidate cannot run."""
        name = candidate.implementation
        try:
            if name not in self._built and (first_us := self._build(candidate)) > give_up_us:
                return first_us
            sampler, started = self._built[name][0], time.perf_counter()
            samples = sampler.take(1)
            count = int(self.device.search_rules.turn_seconds / (time.perf_counter() - started))
            samples += sampler.take(min(count, _MOST_TURN_SAMPLES))
        except MemoryError:
            if self._built.keys() - {name}:  # the two do not fit together, so they alternate
                self._release()
                return self._turn_us(candidate, give_up_us)
            self._lacked_memory = True
            return math.inf
        except Unsupported:
            return math.inf
        except RuntimeError as error:
            self._check_device(name, error)
            self._failures[name] = str(error)
            return math.inf
        self._latest_us[name] = max(min(sample.microseconds for sample in samples), 1e-3)
        return self._latest_us[name]

    def _build(self, candidate: Candidate) -> float:
        """Returns the time of its first call, where that tells how slow a kernel is; else zero."""
        with ExitStack() as cleanup:
            kernel = candidate.build(cleanup)
            first_us = _undisturbed_us(kernel.run, self.device)
            cold = self.request.options.cache == "cold"
            sampler = self.device.sampler(kernel.run, cold=cold, capturable=kernel.capturable)
            self._built[candidate.implementation] = sampler, cleanup.pop_all()
        return first_us if self.device.kind == "cpu" else 0  # a card's first call compiles

    def _release(self, keep: Candidate | None = None) -> None:
        for name in self._built.keys() - {keep and keep.implementation}:
            self._built.pop(name)[1].close()

    def _check_device(self, name: str, error: RuntimeError) -> None:
        try:
            self.device.free_bytes()
        except RuntimeError:
            self._built.clear()  # freeing their memory would fail too, and hide the cause
            raise DeviceLost(name, error) from error

    def described(self, kernel: Kernel) -> Kernel:
        """The winner's kernel, with what the search found out about the others."""
        flags = {"another_failed": self._failures, "memory_limited": self._lacked_memory}
        level = self.device.search_rules.margin * min(self._times.values(), default=1)
        return replace(
            kernel,
            flags=(*kernel.flags, *(flag for flag, holds in flags.items() if holds)),
            ranking=tuple((name, round(max(1, t / level), 3)) for name, t in self._times.items()),
            failures=self._failures,
        )


def _undisturbed_us(run: Launch, device: Device) -> float:
    """One call, less the time for which other work held it up. Zero if it had setting up to do."""
    displaced, faults, started = device.seconds_displaced(), page_faults(), time.perf_counter()
    run()
    seconds = time.perf_counter() - started
    if page_faults() - faults > _STRAY_PAGE_FAULTS:
        return 0
    return 1e6 * (seconds - (device.seconds_displaced() - displaced))
