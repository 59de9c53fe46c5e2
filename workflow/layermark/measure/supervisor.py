"""Takes a device, and brings runs to their full number of rounds, whatever the workers do."""

import math
import random
import secrets
import time
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial

from layermark.core.case import Placement, Run, kind_of
from layermark.core.errors import Unavailable
from layermark.core.result import RACE_PREFIX, Result, Status, now
from layermark.core.schedule import Schedule
from layermark.layers._model import WholeModel
from layermark.measure.companion import Companion
from layermark.measure.crew import Crew, seats_of
from layermark.measure.pairing import heats
from layermark.measure.process import OutOfTime, Worker
from layermark.measure.progress import Step
from layermark.measure.protocol import Answer
from layermark.store import locks
from layermark.store.cases import PrivateStore, Store
from layermark.store.records import Record

_PROGRESS_SECONDS = 5
# A disturbed round is taken again, but a machine that stays busy must not triple the run's time.
_MOST_REPEATS = 2  # of one round of one case
_FREE_REPEATS, _REPEATED_SHARE = 6, 0.3  # of all rounds

Heat = dict[Run, Result | None]  # runs that take turns, each with its rounds so far


def supervise(
    runs: Sequence[Run],
    store: Store,
    schedule: Schedule,
    tell: Callable[[str], None],
    variables: Mapping[str, str] | None = None,
    undecided: Callable[[], Sequence[Run]] | None = None,
    baselines: Mapping[Run, Run] | None = None,
) -> dict[Placement, str]:
    """Measures runs that share a device. Returns why each contender that cannot load does not.

    A race passes `undecided`, which is asked before each round for the runs that still need one.
    A run in `baselines` takes turns with the run that it maps to.
    """
    supervisor = _Supervisor(store, schedule, tell, variables or {}, baselines or {})
    with suppress(OutOfTime, locks.StillTaken):
        supervisor.measure(runs, undecided)
    return supervisor.unavailable


def unfinished(runs: Sequence[Run], store: Store, rounds: int) -> Heat:
    stored = {variant: store.load(variant) for run in runs for variant in store.variants(run)}
    return {run: r for run, r in stored.items() if not (r and r.is_complete(rounds))}


@contextmanager
def take_device(
    placement: Placement, stack: Record, tell: Callable[[str], None], deadline: float = math.inf
) -> Iterator[str]:
    """Gives the one that was free, such as gpu:1."""
    contender, device = placement
    on_wait = partial(tell, f"{contender.name}: waiting for the {device}")
    if device == "cpu":
        with locks.host(alone=True, on_wait=on_wait, deadline=deadline):
            yield device
        return
    kind, cards = kind_of(device), stack["device"]["twins"].items()
    wanted = {bus: n for bus, n in cards if device in (kind, f"{kind}:{n}")}
    with locks.any_gpu(wanted, on_wait, deadline) as ordinal:
        yield f"{kind}:{ordinal}"


@dataclass
class _Supervisor:
    store: Store
    schedule: Schedule
    tell: Callable[[str], None]
    variables: Mapping[str, str]
    baselines: Mapping[Run, Run]
    unavailable: dict[Placement, str] = field(default_factory=dict)
    _told_at: float = -_PROGRESS_SECONDS
    _spare_repeats: float = _FREE_REPEATS
    _order: random.Random = field(default_factory=lambda: random.Random(0))

    def measure(self, runs: Sequence[Run], undecided: Callable[[], Sequence[Run]] | None) -> None:
        # A probe loads each library once more, to check the stored rows and to find the cards.
        needs_probe = not isinstance(self.store, PrivateStore) or runs[0].options.device != "cpu"
        stacks = self._probe(dict.fromkeys(run.placement for run in runs)) if needs_probe else {}
        if not unfinished(self._available(runs), self.store, self.schedule.rounds):
            for placement, stack in stacks.items():
                self.store.claim(*placement, stack)  # in case its record was deleted
            return
        placement, stack = next(iter(stacks.items()), (runs[0].placement, {}))
        with take_device(placement, stack, self.tell, self.schedule.deadline) as card:
            # A run may first have to learn what stands for it: the kernels of `algorithm: all`,
            # and up to two wider precisions.
            for number in (0, 0, 0, *range(self.schedule.rounds)):
                if number and undecided and not (runs := undecided()):
                    break
                self._round(card, self._available(runs), number, is_race=bool(undecided))

    def _probe(self, placements: Collection[Placement]) -> dict[Placement, Record]:
        """One worker answers for all the contenders that differ only in their names and axes."""
        stacks = {}
        with ExitStack() as cleanup:
            workers, started = {}, dict[Placement, Worker]()
            for placement in placements:
                with self._noting_if_unavailable(placement):
                    contender, device = placement
                    if (alike := (replace(contender, label="", options=()), device)) not in started:
                        own = Worker(*placement, None, self.variables, (), self.schedule.deadline)
                        started[alike] = cleanup.enter_context(closing(own))
                    workers[placement] = started[alike]
            for placement, worker in workers.items():
                with self._noting_if_unavailable(placement):
                    stacks[placement] = worker.stack()
                    # Also with nothing to do, or old rows would pass for this machine's.
                    self.store.check(*placement, stacks[placement])
        return stacks

    @contextmanager
    def _noting_if_unavailable(self, placement: Placement) -> Iterator[None]:
        try:
            yield
        except Unavailable as error:
            self.unavailable[placement] = str(error)

    def _available(self, runs: Sequence[Run]) -> list[Run]:
        return [run for run in runs if run.placement not in self.unavailable]

    def _round(self, card: str, runs: Sequence[Run], number: int, is_race: bool) -> None:
        """In fresh processes and a fresh order, so that neither favours one run."""
        due = unfinished(runs, self.store, number + 1)
        models = {run: due[run] for run in due if isinstance(run.case.layer, WholeModel)}
        models = models if len(models) < len(due) else {}  # without layers, they are a heat
        with ExitStack() as cleanup:

            def new_crew() -> Crew:
                own = self.store, self.schedule, self.variables, self.tell, self._order, len(models)
                cleanup.callback((crew := Crew(card, *own)).dismiss)
                return crew

            companions = {run: Companion(new_crew(), run, models[run]) for run in models}
            cases, crew = {run: due[run] for run in due if run not in models}, new_crew()
            for seconds in self._take_heats(crew, cases, number, is_race):
                for each in companions.values():
                    each.take_turn_after(seconds)
            self._save(models, {run: each.finish() for run, each in companions.items()}, is_race)

    def _take_heats(self, crew: Crew, due: Heat, number: int, is_race: bool) -> Iterator[float]:
        """Gives the seconds of each heat as it ends."""
        order = heats(due, self.baselines)
        random.Random(number).shuffle(order)
        order.sort(key=lambda heat: sorted(map(repr, seats_of(heat).values())))  # fewer restarts
        queue, done = deque((heat, 0) for heat in order), 0
        while queue:
            if time.monotonic() > self.schedule.deadline:
                raise OutOfTime
            members, repeats = queue.popleft()
            if not (heat := {run: due[run] for run in self._available(members)}):
                continue
            of = "" if is_race else f"/{self.schedule.rounds}"
            self._show_progress(heat, f"round {number + 1}{of}, case {done + 1}/{len(order)}")
            started = time.monotonic()
            answers = crew.measure(heat)
            self._save(heat, answers, is_race)
            yield time.monotonic() - started
            if repeats < _MOST_REPEATS and self._spare_repeats >= 1 and _is_disturbed(answers):
                self._spare_repeats -= 1
                queue.append((members, repeats + 1))  # later, when the other work may have ended
            else:
                self._spare_repeats += _REPEATED_SHARE
                done += 1

    def _show_progress(self, heat: Heat, step: str) -> None:
        if time.monotonic() - self._told_at >= _PROGRESS_SECONDS:
            self._told_at = time.monotonic()
            names = ", ".join(dict.fromkeys(run.contender.name for run in heat))
            self.tell(Step(f"{names}: {step}"))

    def _save(self, heat: Heat, answers: Mapping[Run, Answer], is_race: bool) -> None:
        earlier_pairings = (result.pairing for result in heat.values() if result and result.pairing)
        pairing = next(earlier_pairings, RACE_PREFIX * is_race + secrets.token_hex(4))
        for run, answer in answers.items():
            if not isinstance(answer, Result):
                self.store.save(run, answer)
            elif answer.status is Status.UNAVAILABLE:
                # Not stored: it says nothing about the case, and must not replace its result.
                self.unavailable[run.placement] = answer.reason
            else:
                took_turns = any(each.paired_us for each in answer.conditions)
                latest = replace(answer, measured_at=now(), pairing=pairing * took_turns)
                self.store.save(run, earlier.then(latest) if (earlier := heat[run]) else latest)
                if answer.status not in (Status.OK, Status.UNSUPPORTED):
                    what = f"{run.case.id} is {answer.status}: {answer.reason}"
                    self.tell(f"{run.contender.name}: {what}")


def _is_disturbed(answers: Mapping[Run, Answer]) -> bool:
    """A round with a failure is never repeated: the second try could hide it."""
    results = [answer for answer in answers.values() if isinstance(answer, Result)]
    if any(result.status not in (Status.OK, Status.UNSUPPORTED) for result in results):
        return False
    return any("contended" in r.flags and "oversubscribed" not in r.flags for r in results)
