"""Prepare a kernel, time it, and verify the very outputs that it wrote."""

import hashlib
import math
import statistics
from collections.abc import Mapping, Set
from contextlib import ExitStack
from dataclasses import dataclass, replace
from types import MappingProxyType

import numpy as np

from layermark.backends.base import Backend
from layermark.backends.kernel import Kernel, Request
from layermark.core.axes import Mode
from layermark.core.case import Case
from layermark.core.errors import Unsupported
from layermark.core.result import SEARCH_FLAGS, Result, Status
from layermark.core.tensors import Arrays, Role
from layermark.devices.base import Device
from layermark.devices.host import Host, usable_cores
from layermark.measure.rotation import sampler_for
from layermark.measure.timer import Timer, Timing
from layermark.verify.checks import Check, audit_mask, bits, verify, worst_of
from layermark.verify.guards.audit import Audit

_GUARDED_COPIES = 3  # the guards keep other inputs, and the outputs of several calls


def memory_needs(case: Case, device_kind: str) -> tuple[int, int]:
    """The bytes of its tensors on the device, and of all their copies on the host."""
    read, written = (
        sum(spec.size * spec.dtype(case.precision).itemsize for spec in specs.values())
        for specs in (case.inputs, case.outputs)
    )
    on_device = read + written
    return on_device, read + 2 * written + (on_device if device_kind == "cpu" else 0)


def check_memory(backend: Backend, case: Case) -> None:
    """Refuse early: Linux grants any allocation, and kills a process later."""
    copies = _GUARDED_COPIES if backend.is_guarded else 1
    on_device, on_host = (copies * size for size in memory_needs(case, backend.device.kind))
    for device, needed in ((backend.device, on_device), (Host(), on_host)):
        if needed > (free := device.free_bytes()):
            gib = f"{needed / 2**30:.1f} GiB of {device.kind} memory"
            raise MemoryError(f"needs {gib}, and {free / 2**30:.1f} GiB are free")


def first_correct(
    backend: Backend,
    request: Request,
    timer: Timer,
    verified: Set[str],
    failed: Mapping[str, str] = MappingProxyType({}),
) -> tuple[Result, Kernel | None]:
    """A search may find a fast kernel that is wrong. It cannot win, and the next one is tried.

    The kernel that passed lives until the request's `cleanup`. Those in `failed` are left out.
    """
    # What is shared comes through its buffer alone, so that a kernel that reads another fails.
    told = request.inputs | {name: np.zeros_like(request.inputs[name]) for name in request.shared}
    wrong: dict[str, Result] = {}
    first: Kernel | None = None  # the search's winner, which has the ranking of the others
    while True:
        ranked = sorted(first.ranking if first else (), key=lambda entry: entry[1])
        runner_up = next((name for name, _ in ranked if name not in wrong), request.pinned)
        with ExitStack() as cleanup:
            rejected = frozenset({*wrong, *failed})
            attempt = replace(request, cleanup=cleanup, rejected=rejected, pinned=runner_up)
            try:
                kernel = backend.prepare(replace(attempt, inputs=told))
                trial = _guarded_trial if kernel.exposed else _trial
                result = trial(backend.device, attempt, kernel, timer, verified)
            except (Unsupported, MemoryError):
                if not (wrong or failed):
                    raise
                return next(
                    iter(wrong.values()), Result(Status.ERROR, "; ".join(failed.values()))
                ), None
            first = first or kernel
            if result.status is Status.OK:
                request.cleanup.push(cleanup.pop_all())
                break
        wrong[kernel.implementation] = result
    reasons = [f"{name} was wrong: {each.reason}" for name, each in wrong.items()]
    reasons += [*failed.values(), *(f"{name} failed: {e}" for name, e in first.failures.items())]
    flags = {*result.flags, *SEARCH_FLAGS.intersection(first.flags)}
    flags |= {
        flag for flag, own in (("faster_was_wrong", wrong), ("another_failed", failed)) if own
    }
    ranking = tuple(entry for entry in first.ranking if entry[0] not in wrong)
    reason = "; ".join(reasons)
    return replace(result, reason=reason, flags=tuple(sorted(flags)), ranking=ranking), kernel


@dataclass(frozen=True)
class _Observation:
    outputs: Arrays
    masks: Arrays

    @property
    def arrays(self) -> Arrays:
        return self.outputs | self.masks

    def digests(self) -> set[str]:
        return {f"{name}:{_digest(array)}" for name, array in self.arrays.items()}

    def repeats(self, earlier: "_Observation") -> bool:
        """Bit for bit, which is quicker to learn than a digest."""
        return all(
            np.array_equal(bits(array), bits(earlier.arrays[name]))
            for name, array in self.arrays.items()
        )


def _digest(array: np.ndarray) -> str:
    return hashlib.sha256(array.ravel("K").view(np.uint8).data).hexdigest()[:16]


def _trial(
    device: Device, request: Request, kernel: Kernel, timer: Timer, earlier: Set[str]
) -> Result:
    timing, observations = _exercise(device, request, kernel, timer, is_new=not earlier)
    # Only now, so that the reference's threads cannot disturb the timing.
    verdict, verified = _check_presence(request.case, kernel), set(earlier)
    for observation in observations:
        if verdict.passed and not (digests := observation.digests()) <= verified:
            verdict = worst_of(verdict, _check(device, request, kernel, observation))
            verified |= digests
    described = Result(
        Status.WRONG,
        verdict.detail,
        implementation=kernel.implementation,
        workspace_bytes=kernel.workspace_bytes,
        error_ratio=verdict.error_ratio,
    )
    if not verdict.passed:
        return described
    return replace(
        described,
        status=Status.OK,
        rounds=(timing.samples_us,),
        flags=_flags(request, kernel, timing),
        verified=tuple(sorted(verified)),
        relative_error=verdict.relative_error,
        conditions=(timing.conditions,),
        deterministic=kernel.deterministic and len(verified) == len(observations[0].arrays),
    )


def _guarded_trial(
    device: Device, request: Request, kernel: Kernel, timer: Timer, earlier: Set[str]
) -> Result:
    """Raises `Foul`. The timed calls' inputs are new in each round, so those are always checked."""
    audit = Audit(device, request, kernel)
    timing = timer(device, audit.sampler())
    verdict = audit.check_timed(statistics.median(timing.samples_us))
    if not (digests := _Observation(audit.first, {}).digests()) <= earlier:
        verdict = worst_of(verdict, audit.check_first())
    if not earlier:
        audit.check_wide_range()
    return Result(
        Status.OK,
        rounds=(timing.samples_us,),
        flags=_flags(request, kernel, timing),
        implementation=kernel.implementation,
        error_ratio=verdict.error_ratio,
        verified=tuple(sorted({*earlier, *digests})),
        relative_error=verdict.relative_error,
        conditions=(timing.conditions,),
        deterministic=audit.is_deterministic,
    )


def _exercise(
    device: Device, request: Request, kernel: Kernel, timer: Timer, is_new: bool
) -> tuple[Timing, list[_Observation]]:
    """The outputs of a new kernel's first call, and of the last timed one. Both start as NaN."""
    rewritten = [name for name in kernel.outputs if name not in request.inputs]

    def poison(extreme: str) -> None:
        for name in rewritten:
            spec = request.case.outputs[name]
            if (dtype := spec.dtype(request.case.precision)).kind in "iu":
                # Integers have no NaN, and no right value is near both of their extremes.
                kernel.outputs[name].write(
                    np.full(spec.shape, getattr(np.iinfo(dtype), extreme), dtype)
                )
            else:
                kernel.outputs[name].poison()

    def observe(names: list[str]) -> _Observation:
        masks = kernel.drawn_masks() if kernel.drawn_masks else {}
        return _Observation({name: kernel.outputs[name].read() for name in names}, masks)

    # What is updated in place is right only after the first call.
    sees_first = is_new or len(rewritten) < len(kernel.outputs)
    if sees_first:
        poison("min")
    kernel.run()
    first = observe(list(kernel.outputs)) if sees_first else None
    sampler = sampler_for(device, request, kernel)
    poison("max")  # only now: a graph that had captured nothing must not pass for the kernel
    timing = timer(device, sampler)
    last = observe(rewritten)
    if not first:
        return timing, [last]
    return timing, [first] if last.repeats(first) else [first, last]


def _check_presence(case: Case, kernel: Kernel) -> Check:
    for name, spec in case.outputs.items():
        if name not in kernel.outputs and not spec.flag_if_absent:
            return Check(math.inf, f"the kernel has no output {name}")
    return Check(0.0)


def _check(device: Device, request: Request, kernel: Kernel, seen: _Observation) -> Check:
    case = request.case
    return worst_of(
        verify(device, case, request.inputs | seen.masks, seen.outputs, kernel.allowance),
        *(audit_mask(mask, case.inputs[name].scale) for name, mask in seen.masks.items()),
    )


def _flags(request: Request, kernel: Kernel, timing: Timing) -> tuple[str, ...]:
    case = request.case
    takes_mask = any(spec.role is Role.MASK for spec in case.inputs.values())
    conditions = {
        "no_rng": takes_mask and case.mode is Mode.FORWARD and not kernel.drawn_masks,
        "oversubscribed": (request.options.threads or 0) > usable_cores(),
    }
    absent = (spec for name, spec in case.outputs.items() if name not in kernel.outputs)
    return (
        *kernel.flags,
        *timing.flags,
        *{spec.flag_if_absent for spec in absent if spec.flag_if_absent},
        *(flag for flag, holds in conditions.items() if holds),
    )
