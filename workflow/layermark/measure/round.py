"""A worker's answer to a run: one round or, for `algorithm: all`, a list of its kernels."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import TypeVar

from layermark.backends.base import Backend
from layermark.backends.kernel import Foul, Request
from layermark.backends.search import admitted
from layermark.core.case import Run
from layermark.core.errors import Unsupported
from layermark.core.result import Result, Status
from layermark.devices.base import Launch
from layermark.layers._model import WholeModel
from layermark.layers._network import Network
from layermark.measure.sequence import measure_network
from layermark.measure.timer import Timer, time_kernel, time_once, with_energy
from layermark.measure.trial import check_memory, first_correct
from layermark.measure.whole import measure_model
from layermark.verify.inputs import make_inputs

T = TypeVar("T")


def measure_round(
    backend: Backend, run: Run, earlier: Result | None = None, *, timed: bool = True
) -> Result:
    """`earlier` holds the rounds so far: its implementation is timed again."""
    return measure_with(
        timer_for(time_kernel, earlier) if timed else time_once, backend, run, earlier
    )


def timer_for(timer: Timer, earlier: Result | None) -> Timer:
    """Energy takes over a second to measure, so only a kernel's first round has it."""
    return timer if earlier and earlier.verified else partial(with_energy, timer=timer)


def profile_round(backend: Backend, run: Run, earlier: Result | None = None) -> Result:
    """Once the kernel is verified, one more call of it, marked for a profiler."""
    call = partial(backend.device.marked_call, name=run.id, cold=run.options.cache == "cold")
    return measure_with(time_once, backend, run, earlier, call)


def measure_with(
    timer: Timer,
    backend: Backend,
    run: Run,
    earlier: Result | None,
    if_correct: Callable[[Launch], None] = lambda _: None,
    failed: Mapping[str, str] | None = None,
) -> Result:
    """`failed` has the kernels that must be left out, each with the error that it caused."""

    def measure(cleanup: ExitStack) -> Result:
        if isinstance(run.case.layer, WholeModel):
            return measure_model(backend, run, earlier, timer)
        if isinstance(run.case.layer, Network):
            if backend.is_guarded:
                raise Unsupported("a function is timed one layer at a time, and not as a network")
            return measure_network(backend, run, earlier, timer, cleanup, if_correct)
        pinned, verified = (earlier.implementation, earlier.verified) if earlier else (None, ())
        request = _request(backend, run, cleanup, pinned)
        if run.rotates and timer is not time_once:
            request = replace(request, prepare_copy=backend.prepare)
        result, kernel = first_correct(backend, request, timer, set(verified), failed or {})
        if kernel:
            if_correct(kernel.run)
        return result

    return _unless_refused(measure)


def list_implementations(backend: Backend, run: Run) -> list[str] | Result:
    def implementations(cleanup: ExitStack) -> list[str]:
        request = _request(backend, run, cleanup, None)
        return [each.implementation for each in admitted(backend.candidates(request), request)]

    return _unless_refused(implementations)


def _request(backend: Backend, run: Run, cleanup: ExitStack, pinned: str | None) -> Request:
    run.case.check_defined()
    check_memory(backend, run.case)
    return Request(run.case, run.options, make_inputs(run.case), cleanup, pinned)


def _unless_refused(work: Callable[[ExitStack], T]) -> T | Result:
    try:
        with ExitStack() as cleanup:
            return work(cleanup)
    except Unsupported as refusal:
        return Result(Status.UNSUPPORTED, str(refusal))
    except Foul as foul:
        return Result(Status.WRONG, str(foul), error_ratio=foul.error_ratio)
    except MemoryError as error:
        return Result(Status.OUT_OF_MEMORY, str(error))
