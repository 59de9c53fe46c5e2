"""What became of a run."""

import statistics
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from enum import StrEnum

STEP_SEPARATOR = " | "  # between the kernels in a network's `implementation`
RACE_PREFIX = "race-"  # of a `pairing` whose number of rounds depended on what they showed
SEARCH_FLAGS = frozenset({"faster_was_wrong", "another_failed", "memory_limited"})
_MOST_DISTURBED = 0.25  # of a row's rounds. Its median shrugs off that many


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def known_median(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return statistics.median(known) if known else None


class Status(StrEnum):
    OK = "ok"
    """The output passed verification in every round. No other row has a time."""
    UNSUPPORTED = "unsupported"
    """The library does not have the case, or it cannot be verified in that precision."""
    UNAVAILABLE = "unavailable"
    """The backend cannot be loaded."""
    OUT_OF_MEMORY = "out_of_memory"
    """The case does not fit on the device, or on the host that verifies it."""
    WRONG = "wrong"
    """An output failed verification. The reason says where."""
    ERROR = "error"
    """The worker raised an error, such as a CUDA fault."""
    CRASHED = "crashed"
    """The worker died."""
    TIMEOUT = "timeout"
    """The worker gave no answer within `timeout` seconds."""

    @property
    def is_failure(self) -> bool:
        """Whether the command ends with exit status 1."""
        return self not in (Status.OK, Status.UNSUPPORTED, Status.OUT_OF_MEMORY)


@dataclass(frozen=True)
class Conditions:
    """What one round recorded beside its samples. None is what the device cannot tell."""

    floor_us: float | None = None
    launch_us: float | None = None
    sm_clock_mhz: float | None = None
    memory_clock_mhz: float | None = None
    energy_uj: float | None = None
    other_processes: int | None = None
    throttle_reasons: tuple[str, ...] = ()
    is_disturbed: bool = False  # other work was on the device
    paired_us: float | None = None  # if it took turns: its time, with the machine's drift taken out


@dataclass(frozen=True)
class Result:
    status: Status
    reason: str = ""
    rounds: tuple[tuple[float, ...], ...] = ()  # each round's samples, in microseconds
    flags: tuple[str, ...] = ()
    implementation: str = ""
    workspace_bytes: int | None = None
    error_ratio: float | None = None
    verified: tuple[str, ...] = ()  # digests of outputs that have passed verification
    measured_at: str = ""  # when the last round ended, in ISO 8601 and UTC
    conditions: tuple[Conditions, ...] = ()
    deterministic: bool | None = None  # the library does not deny it, and no two calls differed
    relative_error: float | None = None  # the largest of any output, in L2
    pairing: str = ""  # equal for results that took turns together
    # Each kernel of the search, with its time over the best one's: 1 for those that are level.
    ranking: tuple[tuple[str, float], ...] = ()

    def __post_init__(self) -> None:
        if bool(self.rounds) != (self.status is Status.OK):
            raise ValueError("a result has times if, and only if, it is ok")

    def is_complete(self, rounds: int) -> bool:
        return self.status is not Status.OK or len(self.rounds) >= rounds

    def then(self, later: "Result") -> "Result":
        """This result with a further round. One bad round voids the times of the others."""
        if later.status is not Status.OK:
            return later
        # A later round whose outputs are known ones is not verified again, and reports no error.
        error = self.relative_error
        # Format 1 kept no conditions, and they must line up with the rounds.
        unrecorded = (Conditions(),) * (len(self.rounds) - len(self.conditions))
        conditions = unrecorded + self.conditions + later.conditions
        flags, disturbed = {*self.flags, *later.flags}, sum(c.is_disturbed for c in conditions)
        if 0 < disturbed <= _MOST_DISTURBED * len(conditions):
            flags.discard("contended")
        return replace(
            self,
            rounds=self.rounds + later.rounds,
            flags=tuple(sorted(flags)),
            error_ratio=max(self.error_ratio or 0.0, later.error_ratio or 0.0),
            relative_error=None if error is None else max(error, later.relative_error or 0.0),
            measured_at=later.measured_at,
            conditions=conditions,
            pairing=self.pairing or later.pairing,
            deterministic=self.deterministic and later.deterministic,
        )
