"""Choosing among oneDNN's implementations of a case and, for the layout `any`, among layouts."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from types import ModuleType
from typing import TypeVar

from layermark.backends.base import Device, Kernel, Request
from layermark.backends.onednn._engine import Engine
from layermark.backends.onednn._plan import Plan, Planner
from layermark.backends.onednn._primitive import Primitive
from layermark.core.axes import Layout
from layermark.core.errors import Unsupported

T = TypeVar("T")

_TRIAL_US = 20_000
_HEATS = 3
_HOPELESS = 4  # times the best so far; a busy machine can slow one trial by less
_MARGIN = 0.97  # a later candidate must win clearly, or noise would pick another one each run


@dataclass(frozen=True)
class _Candidate:
    plan: Plan
    position: int  # in the library's list of implementations
    name: str
    label: str
    is_reference: bool
    workspace_bytes: int

    def kernel(self, engine: Engine, request: Request, cleanup: ExitStack) -> Kernel:
        primitive = Primitive(engine, self.plan, cleanup)
        for _ in range(self.position):
            primitive.advance()
        return primitive.kernel(request, self.label, cleanup)


def fastest_kernel(engine: Engine, device: Device, module: ModuleType, request: Request) -> Kernel:
    offered = list(_candidates(engine, module, request))
    admitted = [
        candidate
        for candidate in offered
        if request.admits(candidate.label, candidate.name)
        and request.affords(candidate.workspace_bytes)
    ]
    if not admitted:
        raise request.nothing_admitted([candidate.name for candidate in offered])
    # Reference kernels can take minutes, so they are a last resort and are not raced.
    field = [each for each in admitted if not each.is_reference] or admitted[:1]

    def trial_us(candidate: _Candidate) -> float:
        with ExitStack() as cleanup:
            run = candidate.kernel(engine, request, cleanup).run
            run()
            (first,) = device.time(run, 1, cold=False)
            count = min(int(_TRIAL_US / first.microseconds), 100)
            return min([first, *device.time(run, count, cold=False)]).microseconds

    return race(field, trial_us).kernel(engine, request, request.cleanup)


def race(field: Sequence[T], trial_us: Callable[[T], float]) -> T:
    """The winner by its best of several heats, so that one disturbed trial does not decide."""
    times = dict.fromkeys(range(len(field)), math.inf)
    for _ in range(_HEATS):
        if len(times) > 1:
            times = {at: min(time, trial_us(field[at])) for at, time in times.items()}
            times = {at: t for at, t in times.items() if t <= _HOPELESS * min(times.values())}
    return next(field[at] for at, time in times.items() if _MARGIN * time <= min(times.values()))


def _candidates(engine: Engine, module: ModuleType, request: Request) -> Iterator[_Candidate]:
    case = request.case
    tags = module.tags(case.layer) if case.layout is Layout.ANY else (case.layout.value,)
    labels: set[str] = set()
    for tag in tags:
        plan = module.plan(case.layer, Planner(engine, case, tag, request.cleanup))
        with suppress(Unsupported), ExitStack() as cleanup:
            primitive, position = Primitive(engine, plan, cleanup), 0
            while True:
                label = primitive.name + (f" {tag}" if len(tags) > 1 else "")
                label += f" #{position + 1}" if label in labels else ""
                labels.add(label)
                traits = (primitive.is_reference, primitive.workspace_bytes)
                yield _Candidate(plan, position, primitive.name, label, *traits)
                if not case.layer.has_algorithms:
                    break
                primitive.advance()
                position += 1
    if not labels:
        raise Unsupported(f"oneDNN has no {case.precision} kernel for this case on this CPU")
