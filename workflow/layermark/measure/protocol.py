"""What a supervisor and a worker say to each other, one line of JSON at a time.

The supervisor sends a task, and the worker sends its answer. Between the two, a worker that takes
turns says that it is ready, and then reports on each turn that it is given.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, Self

from layermark.core.case import Run
from layermark.core.result import Result
from layermark.store.records import Record, from_result, from_run, to_result, to_run

Answer = Result | list[str]  # a round or, for `algorithm: all`, the names of the implementations
TaskTiming = Literal["round", "turns", "once", "profile"]


@dataclass(frozen=True)
class Task:
    run: Run
    earlier: Result | None = None  # the rounds so far, whose implementation is timed again
    timing: TaskTiming = "round"
    partners: int = 0  # our other workers on the device, which are idle while this one works
    failed: Mapping[str, str] = field(default_factory=dict)  # kernels to leave out, and why

    def record(self) -> Record:
        # The worker needs no samples, and a long race has many.
        earlier = self.earlier and replace(
            self.earlier, rounds=(self.earlier.rounds[-1][:1],), conditions=()
        )
        return vars(self) | {"run": from_run(self.run), "earlier": earlier and from_result(earlier)}

    @classmethod
    def from_record(cls, record: Record) -> Self:
        earlier = record["earlier"] and to_result(record["earlier"])
        fields: Record = {"run": to_run(record["run"]), "earlier": earlier}
        return cls(**record | fields)


class Turn(NamedTuple):
    median_us: float = 0
    progress: float = 0  # the share of a round's sampling time that the worker has had so far


def from_reply(reply: Answer | Turn) -> Record:
    if isinstance(reply, Result):
        return {"result": from_result(reply)}
    return {"turn" if isinstance(reply, Turn) else "implementations": reply}


def to_reply(record: Record) -> Answer | Turn:
    if "result" in record:
        return to_result(record["result"])
    return Turn(*record["turn"]) if "turn" in record else list(record["implementations"])
