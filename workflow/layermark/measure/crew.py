"""The workers of one round: a fresh process for each contender, replaced when it fails."""

import ctypes
import random
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from layermark.core.case import Run
from layermark.core.contender import Contender
from layermark.core.errors import Unavailable
from layermark.core.result import Result, Status
from layermark.core.schedule import Schedule
from layermark.devices.host import pinning_order
from layermark.measure.agreement import measure_agreed
from layermark.measure.process import MOST_KILLS, Worker
from layermark.measure.protocol import Answer, Task, TaskTiming, Turn
from layermark.measure.turns import is_timed, take_turns
from layermark.store.cases import Store

_MOST_CULPRITS = 5

# A contender, its threads, and a number for when it has several runs in one heat.
Seat = tuple[Contender, int | None, int]


def seats_of(heat: Sequence[Run]) -> dict[Run, Seat]:
    """A library fixes its threads when it loads, so each count needs a process of its own."""
    taken: Counter[tuple[Contender, int | None]] = Counter()
    seats = {}
    for run in heat:
        taken[key := (run.contender, run.options.threads)] += 1
        seats[run] = (*key, taken[key])
    return seats


@dataclass
class Crew:
    card: str  # the device that was free, such as cpu or gpu:1
    store: Store
    schedule: Schedule
    variables: Mapping[str, str]
    tell: Callable[[str], None]
    order: random.Random  # of the contenders' set-up
    bystanders: int = 0  # workers of other crews that wait on the device
    _workers: dict[Seat, Worker] = field(default_factory=dict)

    def measure(self, heat: Mapping[Run, Result | None]) -> dict[Run, Answer]:
        """One more round of each run. `heat` maps it to its rounds so far."""
        tasks = [Task(run, earlier) for run, earlier in heat.items()]
        if len(tasks) == 1:
            return self._persist(tasks)
        answers = measure_agreed(tasks, self._persist)
        for task in tasks:
            if _lacked_memory(answers[task.run]):
                self.dismiss()  # the partners hold memory even while idle
                answers[task.run] = _flagged(self._persist([task])[task.run], "measured_apart")
                self.dismiss()
        return answers

    def begin(self, run: Run, earlier: Result | None) -> Answer | Turn:
        """Sets up one run, to which the caller then gives turns through `worker`."""
        if absent := self._seat(seats_of([run])):
            return absent[run]
        task = Task(run, earlier, "turns", self.bystanders)
        return self.worker.begin(task, self.schedule.timeout)

    @property
    def worker(self) -> Worker:
        (only,) = self._workers.values()
        return only

    def _persist(self, tasks: Sequence[Task]) -> dict[Run, Answer]:
        """Asks again in a new process where a failure says nothing about the case itself."""
        tasks, kills = list(tasks), 0
        while True:
            answers, killed = self._ask(tasks)
            for run in killed:
                self.tell(f"{run.contender.name}: the worker was killed during {run.case.id}")
            kills += bool(killed)
            amended = [_without_culprit(task, answers[task.run]) for task in tasks]
            if amended == tasks and not (killed and kills < MOST_KILLS):
                return answers
            tasks = amended

    def _ask(self, tasks: Sequence[Task]) -> tuple[dict[Run, Answer], list[Run]]:
        """The answers, and the runs whose worker somebody killed."""
        seats = seats_of([task.run for task in tasks])
        answers: dict[Run, Answer] = dict(self._seat(seats))
        # Who sets up first decides where each one's buffers fall, and that can change a time.
        present = [t for t in self.order.sample(tasks, len(tasks)) if t.run not in answers]
        partners = len(present) - 1 + self.bystanders
        timing: TaskTiming = "turns" if len(present) > 1 else "round"
        timing = timing if self.schedule.timed else "once"
        told = [replace(task, timing=timing, partners=partners) for task in present]
        workers = [self._workers[seats[task.run]] for task in present]
        answers |= take_turns(list(zip(workers, told, strict=True)), self.schedule.timeout)
        killed = []
        for task, worker in zip(present, workers, strict=True):
            answer = answers[task.run]
            if isinstance(answer, Result) and answer.status not in (Status.OK, Status.UNSUPPORTED):
                killed += [task.run] * (answer.status is Status.CRASHED and worker.was_killed)
                self.dismiss([seats[task.run]])  # it is dead, or its state is not to be trusted
        return answers, killed

    def _seat(self, seats: Mapping[Run, Seat]) -> dict[Run, Result]:
        """Leaves exactly these workers running. Returns the runs whose worker did not start."""
        is_shared = len(seats) + self.bystanders > 1 and self.card == "cpu"
        self.dismiss(
            [
                s
                for s, w in self._workers.items()
                if s not in seats.values() or bool(w.cpus) != is_shared
            ]
        )
        fresh = {run: seat for run, seat in seats.items() if seat not in self._workers}
        cpus = self._cpus(seats.values()) if is_shared and fresh else []
        absent = {}
        for run, (contender, threads, _) in fresh.items():  # they load side by side
            try:
                own = (self.variables, cpus[:threads], self.schedule.deadline)
                self._workers[fresh[run]] = Worker(contender, self.card, threads, *own)
            except Unavailable as error:
                absent[run] = Result(Status.UNAVAILABLE, str(error))
        for run in fresh.keys() - absent:
            try:
                self.store.claim(*run.placement, self._workers[fresh[run]].stack())
            except Unavailable as error:
                absent[run] = Result(Status.UNAVAILABLE, str(error))
                del self._workers[fresh[run]]
        return absent

    def _cpus(self, seats: Collection[Seat]) -> list[int]:
        """The same for all who take turns. Those around this process's are likely to be free."""
        order, most = pinning_order(), max(threads or 1 for _, threads, _ in seats)
        taken = (cpu for worker in self._workers.values() for cpu in worker.cpus)
        anchor = next(taken, ctypes.CDLL(None).sched_getcpu())
        start = order.index(anchor) // most * most if anchor in order else 0
        return order[max(0, min(start, len(order) - most)) :][:most]

    def dismiss(self, seats: Collection[Seat] | None = None) -> None:
        for seat in list(self._workers) if seats is None else seats:
            self._workers.pop(seat).close()


def _without_culprit(task: Task, answer: Answer) -> Task:
    """An error that names an implementation came from a kernel that left the device unusable."""
    if not (isinstance(answer, Result) and answer.status is Status.ERROR and answer.implementation):
        return task
    if len(task.failed) >= _MOST_CULPRITS:
        return task
    return replace(task, failed={**task.failed, answer.implementation: answer.reason})


def _lacked_memory(answer: Answer) -> bool:
    if not isinstance(answer, Result):
        return False
    return answer.status is Status.OUT_OF_MEMORY or "memory_limited" in answer.flags


def _flagged(answer: Answer, flag: str) -> Answer:
    if is_timed(answer):
        return replace(answer, flags=(*answer.flags, flag))
    return answer
