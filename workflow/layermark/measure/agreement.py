"""Keeping chance in the contenders' searches from passing for a difference between them.

Where two kernels are nearly level, chance picks the winner. Equal contenders would then keep
different kernels for all their rounds, and a race would find the gap between those kernels.
"""

import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from layermark.core.case import Run
from layermark.core.result import SEARCH_FLAGS, Result
from layermark.measure.protocol import Answer, Task
from layermark.measure.turns import is_timed

_MOST_SEARCHES = 3
_TELLING_GAP = 1.05  # between contenders, from which it matters whether their searches were right

Answers = dict[Run, Answer]


def measure_agreed(tasks: Sequence[Task], measure: Callable[[Sequence[Task]], Answers]) -> Answers:
    """A round in which contenders of one backend run different kernels only for a good reason."""
    answers = measure(tasks)
    searches: dict[Run, list[Result]] = {task.run: [] for task in tasks if not task.earlier}
    while True:
        timed = {run: answer for run, answer in answers.items() if is_timed(answer)}
        tasks = [task for task in tasks if task.run in timed]
        searches = {run: [*own, timed[run]] for run, own in searches.items() if run in timed}
        alike = {
            run: [own for other, own in searches.items() if other.backend == run.backend]
            for run in searches
        }
        if not any(map(is_disputed, alike.values())):
            break
        answers |= measure(tasks)
    found = {run: timed[run] for run in searches}
    pins = {
        run: replace(result, implementation=common_kernel(alike[run]) or _best_of(searches[run]))
        for run, result in found.items()
    }
    # A kernel that replaces a wrong one comes too late for the others' turns.
    is_late = len(timed) > 1 and any("faster_was_wrong" in each.flags for each in found.values())
    if pins == found and not is_late:
        return answers
    pinned = [
        replace(task, earlier=replace(pins[task.run], verified=())) if task.run in pins else task
        for task in tasks
    ]
    return answers | _with_findings(measure(pinned), found)


def common_kernel(contenders: Sequence[Sequence[Result]]) -> str | None:
    """The latest winner of all the contenders, or else a kernel that each has found level."""
    if len(winners := {searches[-1].implementation for searches in contenders}) == 1:
        return winners.pop()
    level = [
        [name for search in searches for name, lag in search.ranking if lag == 1]
        for searches in contenders
    ]
    return next((name for name in level[0] if all(name in own for own in level)), None)


def is_disputed(contenders: Sequence[Sequence[Result]]) -> bool:
    """Whether to search again, because a gap between the contenders may be their searches' doing.

    That is so if each has timed the others' winners and found its own faster, or if their winners
    differ in both name and time.
    """
    latest = [searches[-1] for searches in contenders]
    winners = {result.implementation for result in latest}
    all_timed = all(winners <= dict(result.ranking).keys() for result in latest)
    times = [each.paired_us for result in latest for each in result.conditions if each.paired_us]
    has_gap = bool(times) and max(times) > _TELLING_GAP * min(times)
    had_choice = any(len(result.ranking) > 1 for result in latest)
    is_open = len(contenders[0]) < _MOST_SEARCHES and not common_kernel(contenders)
    return is_open and (all_timed or (has_gap and had_choice))


def _best_of(searches: Sequence[Result]) -> str:
    """The kernel that did best over all of one contender's searches; of equals, the last winner."""
    rankings = [dict(search.ranking) for search in searches]

    def lag(name: str) -> float:
        # Not the mean of the middle two, which one disturbed search would decide.
        return statistics.median_low([own[name] for own in rankings if name in own] or [1])

    return min((searches[-1].implementation, *rankings[-1]), key=lag)


def _with_findings(answers: Answers, searched: Mapping[Run, Result]) -> Answers:
    """What a search found out stays with the round that replaces its own."""
    kept = dict(answers)
    for run, search in searched.items():
        if is_timed(later := answers[run]):
            flags = tuple(sorted({*later.flags, *SEARCH_FLAGS.intersection(search.flags)}))
            kept[run] = replace(later, reason=search.reason, flags=flags, ranking=search.ranking)
    return kept
