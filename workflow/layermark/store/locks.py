"""One measurement at a time on a device, across every Layermark process of a host.

A CPU measurement holds the host alone. GPU measurements and other heavy work share it.
"""

import fcntl
import math
import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

_POLL_SECONDS = 0.1


class StillTaken(Exception):
    """The deadline, which goes by time.monotonic(), came while another process had the device."""


def _open(name: str, cleanup: ExitStack) -> int:
    # Not TMPDIR, which schedulers make private to a job. A folder, since any user can open that.
    path = Path(os.environ.get("LAYERMARK_LOCK_DIR", "/tmp"), f"layermark-{name}.lock")
    with suppress(FileExistsError):
        path.mkdir(parents=True)
        path.chmod(0o755)
    descriptor = os.open(path, os.O_RDONLY)
    cleanup.callback(os.close, descriptor)
    return descriptor


def _first_free(descriptors: list[int], operation: int) -> int | None:
    for position, descriptor in enumerate(descriptors):
        with suppress(BlockingIOError):
            fcntl.flock(descriptor, operation | fcntl.LOCK_NB)
            return position
    return None


@contextmanager
def _hold_one(
    names: list[str], operation: int, on_wait: Callable[[], None], deadline: float
) -> Iterator[int]:
    with ExitStack() as cleanup:
        descriptors = [_open(name, cleanup) for name in names]
        if (position := _first_free(descriptors, operation)) is None:
            on_wait()
        while position is None:
            if time.monotonic() > deadline:
                raise StillTaken
            time.sleep(_POLL_SECONDS)
            position = _first_free(descriptors, operation)
        yield position


@contextmanager
def host(*, alone: bool, on_wait: Callable[[], None], deadline: float = math.inf) -> Iterator[int]:
    operation = fcntl.LOCK_EX if alone else fcntl.LOCK_SH
    with _hold_one(["host"], operation, on_wait, deadline) as ordinal:
        yield ordinal


@contextmanager
def any_gpu(
    ordinals: Mapping[str, int], on_wait: Callable[[], None], deadline: float = math.inf
) -> Iterator[int]:
    """Hold the first free card, and yield its ordinal.

    Cards go by a name that all processes share: the bus address, and a MIG instance's UUID.
    """
    names = [f"gpu-{address.upper()}" for address in ordinals]  # HIP writes it in lower case
    with (
        host(alone=False, on_wait=on_wait, deadline=deadline),
        _hold_one(names, fcntl.LOCK_EX, on_wait, deadline) as position,
    ):
        yield list(ordinals.values())[position]
