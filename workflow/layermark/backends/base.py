"""What a backend is given, and what it hands back."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any, ClassVar, NamedTuple, Protocol

from layermark.core.case import Case, Options
from layermark.core.errors import Unsupported
from layermark.core.tensors import Array, Arrays

Launch = Callable[[], None]


class Tensor(Protocol):
    """An output, wherever and however the library keeps it."""

    def poison(self) -> None:
        """Fill it with NaN."""

    def read(self) -> Array:
        """A NumPy copy, indexed as the layer's spec is."""


@dataclass(frozen=True)
class Kernel:
    """A case that is ready to time. `run` only launches: all else was done in `prepare`."""

    run: Launch
    outputs: Mapping[str, Tensor]
    implementation: str
    workspace_bytes: int = 0
    flags: tuple[str, ...] = ()
    drawn_masks: Callable[[], Arrays] | None = None  # if the library draws its own


@dataclass(frozen=True)
class Request:
    case: Case
    options: Options
    inputs: Arrays
    cleanup: ExitStack  # unwinds when the kernel is no longer needed
    pinned: str | None = None  # what an earlier round ran: every round times the same kernel
    rejected: frozenset[str] = frozenset()  # implementations that failed verification

    def admits(self, implementation: str, algorithm: str) -> bool:
        """Whether a search may choose `implementation`, a form of `algorithm`."""
        return (
            implementation not in self.rejected
            and self.pinned in (None, implementation)
            and self.options.algorithm in ("fastest", algorithm.lower(), implementation.lower())
        )

    def affords(self, workspace_bytes: int) -> bool:
        limit = self.options.workspace_limit
        return limit is None or workspace_bytes <= limit

    def nothing_admitted(self, offered: Sequence[str]) -> Unsupported:
        limit = self.options.workspace_limit
        within = "" if limit is None else f" within {limit} bytes of workspace"
        wanted = self.pinned or self.options.algorithm
        algorithm = "no algorithm" if wanted == "fastest" else f"no algorithm '{wanted}'"
        others = f"; it has {', '.join(dict.fromkeys(offered))}" if offered else ""
        return Unsupported(f"the library has {algorithm} for this case{within}{others}")


class Sample(NamedTuple):
    microseconds: float
    waited_for_host: bool = False  # the device was idle for some of this time


class Device(ABC):
    kind: ClassVar[str]
    warm_up_seconds: ClassVar[float]
    default_cache: ClassVar[str]

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """At least `name`. Must not disturb a measurement that another process is making."""

    @abstractmethod
    def free_bytes(self) -> int: ...

    @abstractmethod
    def time(self, run: Launch, count: int, *, cold: bool) -> list[Sample]: ...

    def seconds_displaced(self) -> float:
        """For how long, so far, other work has kept ours off this device; zero if unknown."""
        return 0.0


class Library(NamedTuple):
    version: str
    path: str


class Backend(ABC):
    """Building one loads its libraries, or raises `Unavailable`, but does no work on the device."""

    device_type: ClassVar[type[Device]]
    device: Device
    libraries: dict[str, Library]

    @abstractmethod
    def __init__(self, ordinal: int = 0) -> None: ...

    @abstractmethod
    def prepare(self, request: Request) -> Kernel:
        """Raises `Unsupported` if the library does not have this case."""

    def layer_module(self, case: Case) -> ModuleType:
        """The file in this backend's folder that is named after the case's layer."""
        name = f"{type(self).__module__}.{case.layer.kind}"
        if find_spec(name) is None:
            raise Unsupported(f"this backend has no {case.layer.kind}")
        return import_module(name)


def in_turn(*launches: Launch) -> Launch:
    def run() -> None:
        for launch in launches:
            launch()

    return launches[0] if len(launches) == 1 else run
