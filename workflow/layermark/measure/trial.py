"""One round of one run: prepare a kernel, time it, and verify the very outputs that it wrote."""

import hashlib
import math
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from layermark.backends.base import Backend, Kernel, Request
from layermark.backends.host import Host, usable_cores
from layermark.core.axes import Mode
from layermark.core.case import Case, Run
from layermark.core.errors import Unsupported
from layermark.core.result import Result, Status
from layermark.core.tensors import Arrays, Role
from layermark.measure.inputs import make_inputs
from layermark.measure.timer import Timer, Timing, time_kernel, time_once
from layermark.measure.verify import Verdict, audit_mask, verify


def measure_round(
    backend: Backend, run: Run, earlier: Result | None = None, *, timed: bool = True
) -> Result:
    """`earlier` holds the rounds so far: its implementation is timed again."""
    timer = time_kernel if timed else time_once
    try:
        _check_memory(backend, run.case)
        return _first_correct(backend, run, make_inputs(run.case), earlier, timer)
    except Unsupported as refusal:
        return Result(Status.UNSUPPORTED, str(refusal))
    except MemoryError as error:
        return Result(Status.OUT_OF_MEMORY, str(error))


def _check_memory(backend: Backend, case: Case) -> None:
    """Refuse early: Linux grants any allocation, and kills a process later."""
    read, written = (
        sum(spec.size * spec.dtype(case.precision).itemsize for spec in specs.values())
        for specs in (case.inputs, case.outputs)
    )
    on_device = read + written
    on_host = read + 2 * written + (on_device if isinstance(backend.device, Host) else 0)
    for device, needed in ((backend.device, on_device), (Host(), on_host)):
        if needed > (free := device.free_bytes()):
            gib = f"{needed / 2**30:.1f} GiB of {device.kind} memory"
            raise MemoryError(f"needs {gib}, and {free / 2**30:.1f} GiB are free")


def _first_correct(
    backend: Backend, run: Run, inputs: Arrays, earlier: Result | None, timer: Timer
) -> Result:
    """A search may find a fast kernel that is wrong. It cannot win, and the next one is tried."""
    pinned = earlier.implementation if earlier else None
    wrong: dict[str, Result] = {}
    while True:
        with ExitStack() as cleanup:
            request = Request(run.case, run.options, inputs, cleanup, pinned, frozenset(wrong))
            try:
                kernel = backend.prepare(request)
            except Unsupported:
                if not wrong:
                    raise
                break
            if kernel.implementation in wrong:  # the backend has no other
                break
            time = partial(timer, backend.device, kernel.run, run.options.cache == "cold")
            result = _trial(request, kernel, time, set(earlier.verified if earlier else ()))
        if result.status is Status.OK:
            passed_over = "; ".join(f"{name} was wrong: {r.reason}" for name, r in wrong.items())
            flags = (*result.flags, *(["faster_was_wrong"] if wrong else []))
            return replace(result, reason=passed_over, flags=tuple(sorted(flags)))
        wrong[kernel.implementation] = result
    return next(iter(wrong.values()))


@dataclass(frozen=True)
class _Observation:
    outputs: Arrays
    masks: Arrays

    def digests(self) -> set[str]:
        return {f"{name}:{_digest(array)}" for name, array in (self.outputs | self.masks).items()}


def _digest(array: np.ndarray) -> str:
    return hashlib.sha256(array.ravel("K").view(np.uint8).data).hexdigest()[:16]


def _trial(
    request: Request, kernel: Kernel, time: Callable[[], Timing], verified: set[str]
) -> Result:
    case = request.case
    timing, observations = _exercise(request, kernel, time)
    # Only now, so that the reference's threads cannot disturb the timing.
    verdict = _check_presence(case, kernel)
    for observation in observations:
        if verdict.passed and not (digests := observation.digests()) <= verified:
            verdict = max(verdict, _check(request, kernel, observation))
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
    )


def _exercise(
    request: Request, kernel: Kernel, time: Callable[[], Timing]
) -> tuple[Timing, list[_Observation]]:
    """The outputs of the first call and of the last timed one. Both start as NaN."""
    rewritten = [name for name in kernel.outputs if name not in request.inputs]

    def poison() -> None:
        for name in rewritten:
            kernel.outputs[name].poison()

    def observe(names: list[str]) -> _Observation:
        masks = kernel.drawn_masks() if kernel.drawn_masks else {}
        return _Observation({name: kernel.outputs[name].read() for name in names}, masks)

    poison()
    kernel.run()
    first = observe(list(kernel.outputs))  # what is updated in place is right only this once
    poison()
    timing = time()
    return timing, [first, observe(rewritten)]


def _check_presence(case: Case, kernel: Kernel) -> Verdict:
    for name, spec in case.outputs.items():
        if name not in kernel.outputs and not spec.flag_if_absent:
            return Verdict(math.inf, f"the kernel has no output {name}")
    return Verdict(0.0)


def _check(request: Request, kernel: Kernel, seen: _Observation) -> Verdict:
    case = request.case
    return max(
        verify(case, request.inputs | seen.masks, seen.outputs, kernel.implementation),
        *(audit_mask(mask, case.inputs[name].scale) for name, mask in seen.masks.items()),
        Verdict(0.0),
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
