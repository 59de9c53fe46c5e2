"""What a backend is asked for, and what it hands back."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Protocol

from layermark.core.case import Case, Options
from layermark.core.tensors import Array, Arrays
from layermark.devices.base import Launch


class Tensor(Protocol):
    """An output, wherever and however the library keeps it."""

    def poison(self) -> None:
        """Fill it with NaN."""

    def read(self) -> Array:
        """A NumPy copy, indexed as the layer's spec is."""

    def write(self, array: Array) -> None:
        """The inverse of `read`."""


@dataclass(frozen=True)
class Request:
    case: Case
    options: Options
    inputs: Arrays
    cleanup: ExitStack  # unwinds when the kernel is no longer needed
    pinned: str | None = None  # what an earlier round ran: every round times the same kernel
    rejected: frozenset[str] = frozenset()  # implementations that failed verification
    # In a network, inputs to read in place: outputs of this backend's other kernels.
    shared: Mapping[str, Tensor] = field(default_factory=dict)


class Allowance(Enum):
    """An algorithm that rounds more than the plain one. `verify/tolerance.py` says by how much."""

    WINOGRAD_LARGE_TILES = auto()


@dataclass(frozen=True)
class Kernel:
    """A case that is ready to time. `run` only launches: all else was done beforehand."""

    run: Launch
    outputs: Mapping[str, Tensor]
    implementation: str
    workspace_bytes: int = 0
    flags: tuple[str, ...] = ()
    drawn_masks: Callable[[], Arrays] | None = None  # if the library draws its own
    deterministic: bool = True  # False if the library says that equal calls may differ
    capturable: bool = True  # False if `run` allocates or waits, which a CUDA graph cannot hold
    allowance: Allowance | None = None  # from what the library says of it, never from a name
    ranking: tuple[tuple[str, float], ...] = ()  # as in `Result`
    failures: Mapping[str, str] = field(default_factory=dict)  # candidates that raised, and what


@dataclass(frozen=True)
class Candidate:
    """One way in which a library can run a case. It holds no workspace until it is built."""

    implementation: str
    build: Callable[[ExitStack], Kernel]
    algorithm: str = ""  # a name that it shares with its other forms
    workspace_bytes: int = 0
    is_reference: bool = False
    is_dnnmarks: bool = False  # what DNNMark runs where its file names no algorithm


def only(kernel: Kernel) -> list[Candidate]:
    return [Candidate(kernel.implementation, lambda _: kernel, "", kernel.workspace_bytes)]
