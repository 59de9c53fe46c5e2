"""Saving figures is most of a report's time, so it goes on beside the drawing of the next."""

import os
from collections.abc import Callable, Iterable

from layermark.devices.host import usable_cores

_MOST_AT_ONCE = 4


def run_in_forks(tasks: Iterable[Callable[[], None]]) -> None:
    """Not in a pool: a figure cannot be pickled, and idle workers would outlive a kill."""
    running: dict[int, Callable[[], None]] = {}

    def finish_oldest() -> None:
        task = running.pop(child := next(iter(running)))
        if os.waitpid(child, 0)[1]:
            task()  # again, to raise its error here

    for position, task in enumerate(tasks):
        if len(running) >= min(usable_cores(), _MOST_AT_ONCE):
            finish_oldest()
        if not position:
            task()  # the others inherit what it imports and caches
        elif child := os.fork():
            running[child] = task
        else:
            try:
                task()
                os._exit(0)
            finally:
                os._exit(1)
    while running:
        finish_oldest()
