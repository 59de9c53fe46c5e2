"""Saving figures is most of a report's time, so it goes on beside the drawing of the next."""

import multiprocessing
import sys
from collections import deque
from collections.abc import Callable, Iterable
from multiprocessing.process import BaseProcess
from threading import Thread

from layermark.devices.host import usable_cores

Task = Callable[[], None]

_MOST_AT_ONCE = 4


def run_in_forks(tasks: Iterable[Task]) -> None:
    """Each task has a process of its own, since a pool would have to pickle its figure."""
    running = deque[tuple[BaseProcess, Task]]()
    for position, task in enumerate(tasks):
        if len(running) >= min(usable_cores(), _MOST_AT_ONCE):
            _finish(*running.popleft())
        if position:
            running.append((_start(task), task))
        else:
            task()  # the others inherit what it imports and caches
    for child, task in running:
        _finish(child, task)


def _start(task: Task) -> BaseProcess:
    child = multiprocessing.get_context("fork").Process(target=_fail_silently, args=[task])
    # Snakemake runs a rule in a pool's thread. Before Python 3.13, a child forked from such a
    # thread tries to join itself as it ends, and fails.
    starter = Thread(target=child.start)
    starter.start()
    starter.join()
    return child


def _fail_silently(task: Task) -> None:
    try:
        task()
    except (Exception, KeyboardInterrupt):
        sys.exit(1)


def _finish(child: BaseProcess, task: Task) -> None:
    child.join()
    if child.exitcode:
        task()  # again, to raise its error here
