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
        self._inputs = [
            _Patched(held[name].size, buffer.patcher(held[name]), buffer.patcher(other[name]))
            for name, buffer in buffers.items()
        ]

    def step(self) -> None:
        for each in self._inputs:
            each.turn(int(self._random.random() * len(each.turned)))

    def remember(self) -> None:
        for each in self._inputs:
            each.remembered = bytes(each.turned)

    def recall(self) -> None:
        for each in self._inputs:
            for number, was_turned in enumerate(each.remembered):
                if each.turned[number] != was_turned:
                    each.turn(number)

    def origins(self) -> list[Arrays]:
        return self._origins


class _Patched:
    """One input. `turn` runs between timed calls, so it does as little as it can."""

    def __init__(self, size: int, *patchers: Callable[[slice], None]) -> None:
        self._patchers, self._length = patchers, max(1, min(_PATCH, size // _LEAST_PATCHES))
        self.turned, self.remembered = bytearray(-(-size // self._length)), b""

    def turn(self, number: int) -> None:
        self.turned[number] ^= 1
        start = number * self._length
        self._patchers[self.turned[number]](slice(start, start + self._length))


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
