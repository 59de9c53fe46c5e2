"""What a backend is asked for, and what it hands back."""

import math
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
    # If the kernel is to be timed in rotation with copies of itself: what prepares them.
    prepare_copy: "Callable[[Request], Kernel] | None" = None


class Allowance(Enum):
    """An algorithm that rounds more than the plain one. `verify/tolerance.py` says by how much."""

    WINOGRAD_LARGE_TILES = auto()
    WIDE_INPUTS = auto()  # no algorithm: the guards' own call on unusually large inputs


class Foul(Exception):
    """A user's kernel is wrong or has broken a rule. The message is the row's reason."""

    def __init__(self, reason: str, error_ratio: float = math.inf) -> None:
        super().__init__(reason)
        self.error_ratio = error_ratio


class KernelError(Exception):
    """A user's kernel raised an exception. `traceback` has only the kernel's own frames."""

    def __init__(self, reason: str, traceback: str) -> None:
        super().__init__(reason)
        self.traceback = traceback


class InputBuffer(Protocol):
    def read(self) -> Array: ...

    def write(self, values: Array) -> None: ...

    def patcher(self, values: Array) -> Callable[[slice], None]:
        """A function that writes a part of these values, counted in the order of memory."""


class Exposed(Protocol):
    """What `verify/guards` needs of a user's kernel."""

    @property
    def inputs(self) -> Mapping[str, InputBuffer]: ...

    @property
    def has_set_up(self) -> bool:
        """Whether an untimed first call has seen the inputs."""

    def upload(self, values: Array) -> Array:
        """A copy on the device, in the kernel's own array library."""

    def empty_call(self) -> Launch:
        """Calls a function that takes the same arguments and does nothing."""

    def ignored(self) -> list[str]:
        """What the case sets and the function does not take, such as `stride=2`."""

    def check_seal(self) -> None:
        """Raises `Foul` if the kernel has replaced the clock, its stream or the comparison."""

    def glimpse(self) -> Callable[[], list[tuple[str, tuple[slice, ...], Array]]]:
        """Copies parts of the outputs at once. The result reads them: name, part and values."""

    def wait(self) -> None:
        """Until the work of every stream on the device has ended."""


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
    exposed: Exposed | None = None  # of a user's kernel, which is timed under guard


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
