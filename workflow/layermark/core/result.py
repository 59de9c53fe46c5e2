"""What became of a run."""

import statistics
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from enum import StrEnum

STEP_SEPARATOR = " | "  # between the kernels in a network's `implementation`


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def known_median(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return statistics.median(known) if known else None


class Status(StrEnum):
    OK = "ok"
    UNSUPPORTED = "unsupported"
    UNAVAILABLE = "unavailable"
    OUT_OF_MEMORY = "out_of_memory"
    WRONG = "wrong"
    ERROR = "error"
    CRASHED = "crashed"
    TIMEOUT = "timeout"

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
        return replace(
            self,
            rounds=self.rounds + later.rounds,
            flags=tuple(sorted({*self.flags, *later.flags})),
            error_ratio=max(self.error_ratio or 0.0, later.error_ratio or 0.0),
            relative_error=None if error is None else max(error, later.relative_error or 0.0),
            measured_at=later.measured_at,
            conditions=self.conditions + later.conditions,
            deterministic=self.deterministic and later.deterministic,
        )
