"""One round of one case for several contenders, which alternate in turns of a few milliseconds.

A shared machine's speed drifts by far more than the differences that users look for. It hardly
drifts between two neighbouring turns, so their ratio is steady even when their times are not.
"""

import math
import statistics
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeGuard

from layermark.core.case import Run
from layermark.core.result import Result, Status
from layermark.measure.process import Worker
from layermark.measure.protocol import Answer, Task, Turn

_LEAST_LAPS = 4  # unless calls are so long that these would take several rounds' time
_MOST_LAPS = 64

Lap = dict[Run, float]  # each contender's median in its turn, in microseconds


def take_turns(tasks: Sequence[tuple[Worker, Task]], timeout: float) -> dict[Run, Answer]:
    """Each worker sets up, then all alternate, then each verifies. Only one runs at a time."""
    answers: dict[Run, Answer] = {}
    ready: dict[Run, Worker] = {}
    for worker, task in tasks:
        if isinstance(reply := worker.begin(task, timeout), Turn):
            ready[task.run] = worker
        else:
            answers[task.run] = reply
    while ready:
        laps = _alternate(ready, answers, timeout)
        replies = {run: worker.end_turns(timeout) for run, worker in ready.items()}
        paired = paired_times(laps, [run for run, reply in replies.items() if is_timed(reply)])
        for run, reply in replies.items():
            if not isinstance(reply, Turn):  # else its kernel was wrong, and it has another
                answers[run] = _with_paired_time(reply, paired.get(run))
                del ready[run]
    return answers


def is_timed(reply: Answer | Turn) -> TypeGuard[Result]:
    return isinstance(reply, Result) and reply.status is Status.OK


def _alternate(ready: dict[Run, Worker], answers: dict[Run, Answer], timeout: float) -> list[Lap]:
    """The order swings, as in ABBA, so that a drift favours none. One that fails drops out."""
    laps: list[Lap] = []
    progress = 0.0
    while ready and (len(laps) % 2 or not _is_enough(len(laps), progress)):
        turns: dict[Run, Turn] = {}
        for run in list(ready)[:: -1 if len(laps) % 2 else 1]:
            if isinstance(reply := ready[run].take_turn(timeout), Turn):
                turns[run] = reply
            else:
                answers[run] = reply
                del ready[run]
        laps.append({run: turn.median_us for run, turn in turns.items()})
        progress = statistics.fmean([turn.progress for turn in turns.values()] or [0])
    return laps


def _is_enough(laps: int, progress: float) -> bool:
    return laps >= _MOST_LAPS or progress >= (1 if laps >= _LEAST_LAPS else 2)


def paired_times(laps: Sequence[Lap], runs: Sequence[Run]) -> dict[Run, float]:
    """Each contender's time with the machine's drift taken out, in microseconds.

    Of two contenders, the ratio of these times is the median ratio of neighbouring turns.
    """
    logs = [[math.log(lap[run]) for run in runs] for lap in laps if all(map(lap.get, runs))]
    if len(runs) < 2 or not logs:
        return {}
    speeds = list(map(statistics.fmean, logs))
    leads = ([own - speed for own in lap] for lap, speed in zip(logs, speeds, strict=True))
    level = statistics.median(speeds)
    return {
        run: math.exp(level + statistics.median(own))
        for run, own in zip(runs, zip(*leads, strict=True), strict=True)
    }


def _with_paired_time(answer: Answer, paired_us: float | None) -> Answer:
    if not (paired_us and isinstance(answer, Result)):
        return answer
    return replace(answer, conditions=(replace(answer.conditions[0], paired_us=paired_us),))
