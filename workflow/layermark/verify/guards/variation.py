"""Giving each timed call inputs that the kernel has not seen."""

from collections.abc import Callable, Mapping
from random import Random
from typing import Protocol

from layermark.backends.kernel import InputBuffer
from layermark.core.axes import Mode
from layermark.core.case import Case
from layermark.core.tensors import Arrays, Role

_LEAST_PATCHES = 64
_PATCH = 256  # elements. So few leave the caches as a vendor's kernel finds them


def changing_inputs(case: Case) -> list[str]:
    """Those that differ from call to call in a real model, and so are no matter for a set-up.

    A set-up may pack weights, fold statistics and, for a backward pass, run the forward pass.
    """
    inputs = case.inputs
    gradients = inputs.keys() - case.definition.inputs(Mode.FORWARD).keys()
    if case.mode.is_backward and gradients:
        return [name for name in inputs if name in gradients]
    fixed = (Role.WEIGHTS, Role.STATISTIC)
    return [n for n, spec in inputs.items() if spec.role not in fixed and n not in ("w", "w_scale")]


class Variation(Protocol):
    def step(self) -> None:
        """Changes the inputs for the next call."""

    def remember(self) -> None: ...

    def recall(self) -> None:
        """Puts back the inputs as they were at the last `remember`."""

    def origins(self) -> list[Arrays]:
        """Each element of an input is now that of one of these."""


class Patches:
    """Each step turns a small random patch of each input from one set of values to the other."""

    def __init__(
        self, buffers: Mapping[str, InputBuffer], held: Arrays, other: Arrays, random: Random
    ) -> None:
        self._origins, self._random = [held, other], random
        self._sizes = {name: held[name].size for name in buffers}
        self._patchers = {
            name: [buffer.patcher(each[name]) for each in self._origins]
            for name, buffer in buffers.items()
        }
        self._turned: set[tuple[str, int]] = set()
        self._remembered: set[tuple[str, int]] = set()

    def step(self) -> None:
        for name, size in self._sizes.items():
            self._turn(name, self._random.randrange(0, size, _length(size)))

    def _turn(self, name: str, start: int) -> None:
        self._turned ^= {(name, start)}
        patch = self._patchers[name][(name, start) in self._turned]
        patch(slice(start, start + _length(self._sizes[name])))

    def remember(self) -> None:
        self._remembered = set(self._turned)

    def recall(self) -> None:
        for name, start in self._turned ^ self._remembered:
            self._turn(name, start)

    def origins(self) -> list[Arrays]:
        return self._origins


def _length(size: int) -> int:
    return max(1, min(_PATCH, size // _LEAST_PATCHES))


class Redraws:
    """Each step replaces the inputs whole, for a kernel that reuses parts of earlier answers."""

    def __init__(self, draw: Callable[[], Arrays], write: Callable[[Arrays], None]) -> None:
        self._draw, self._write = draw, write
        self._held: Arrays = {}
        self._remembered: Arrays = {}

    def step(self) -> None:
        self._held = self._draw()
        self._write(self._held)

    def remember(self) -> None:
        self._remembered = self._held

    def recall(self) -> None:
        self._write(self._remembered)

    def origins(self) -> list[Arrays]:
        return [self._held]
