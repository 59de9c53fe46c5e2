"""What runs kernels, times them, and computes their references."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, NamedTuple

import numpy as np

from layermark.core.tensors import Array, ArrayModule

Launch = Callable[[], None]

MARKED_RANGE = "layermark"


class Library(NamedTuple):
    version: str
    path: str


class Clocks(NamedTuple):
    sm_mhz: int | None
    memory_mhz: int | None
    throttle_reasons: tuple[str, ...]


class Sample(NamedTuple):
    microseconds: float  # of one call
    waited_for_host: bool = False  # the device was idle for some of this time
    clocks: Clocks | None = None


class Sampler(ABC):
    """Times one kernel in one state of the cache."""

    flags: tuple[str, ...] = ()
    budget: "Budget | None" = None  # in place of the device's

    @abstractmethod
    def take(self, count: int) -> list[Sample]: ...

    @abstractmethod
    def floor_us(self) -> float:
        """What a sample would be if the call did nothing."""

    def launch_us(self) -> float | None:
        """The host's time to make one call, where that is not in the samples."""
        return None

    def energy_uj(self) -> float | None:
        """Of one call, where the device has a counter that resolves it. Takes over a second."""
        return None


class Calculator(NamedTuple):
    """Where references are computed."""

    xp: ArrayModule
    widen: Callable[[Array], Array]  # a NumPy array, as float64 there
    piece: int  # elements at a time


# Its pieces stay in cache, and take little memory.
ON_HOST = Calculator(np, lambda array: array.astype(np.float64), 1 << 18)


class Budget(NamedTuple):
    """The seconds of one round of one case."""

    warm_up: float
    least_sampling: float
    most_sampling: float


class SearchRules(NamedTuple):
    """How a candidate kernel takes turns with the fastest one so far."""

    turn_seconds: float
    margin: float  # how many times faster it must be to take the lead
    decisive_leads: tuple[float, ...]  # after each lap, the ratio of times that ends the contest
    stall_us: float = 0  # what one turn can lose to a pause that no counter shows


class Device(ABC):
    kind: ClassVar[str]
    budget: ClassVar[Budget]
    default_cache: ClassVar[str]
    search_rules: ClassVar[SearchRules]

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """At least `name`. Must not disturb a measurement that another process is making."""

    @abstractmethod
    def free_bytes(self) -> int: ...

    @abstractmethod
    def sampler(
        self, run: Launch, *, cold: bool, capturable: bool = True, prelude: Launch | None = None
    ) -> Sampler:
        """`run` must have been called once already, so that nothing is left to initialise.

        `prelude` is called before each sample, outside its time, and before any flush of the cache.
        """

    def marked_call(self, run: Launch, *, name: str, cold: bool) -> None:
        """One call for a profiler: alone in `MARKED_RANGE`, if the device has ranges."""
        self.sampler(run, cold=cold).take(1)

    @contextmanager
    def calculator(self) -> Iterator[Calculator]:
        """For large cases."""
        yield ON_HOST

    def seconds_displaced(self) -> float:
        """For how long, so far, other work has kept ours off this device; zero if unknown."""
        return 0.0

    def other_processes(self) -> int | None:
        """How many others hold this device now, if it can tell."""
        return None


def do_nothing() -> None:
    pass


def in_turn(*launches: Launch | None) -> Launch:
    present = [launch for launch in launches if launch]

    def run() -> None:
        for launch in present:
            launch()

    return present[0] if len(present) == 1 else run
