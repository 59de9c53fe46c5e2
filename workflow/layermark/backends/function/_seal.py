"""Noticing that a kernel has replaced the clock, or the code that checks its outputs."""

import builtins
import math
import statistics
import sys
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from layermark.layers import KINDS, layer_type

_CLOCKS = ("perf_counter", "perf_counter_ns", "monotonic", "monotonic_ns")
_BUILTINS = ("abs", "all", "any", "float", "max", "min", "sorted")
_OURS = tuple(
    f"layermark.{package}"
    for package in ("backends.function", "core", "devices", "layers", "measure", "verify")
)


class Seal:
    """Remembers which objects these names stand for. `clocks` are a GPU library's timers."""

    def __init__(self, *clocks: Any) -> None:
        for kind in KINDS:  # which imports each layer's reference
            layer_type(kind)
        self._entries = [
            (owner, name, value := vars(owner)[name], getattr(value, "__code__", None))
            for owner, name in _names(clocks)
        ]

    def mend(self) -> str:
        """Puts back whatever was replaced, and names the first of it; or returns nothing."""
        replaced = []
        for owner, name, value, code in self._entries:
            if vars(owner).get(name) is not value:
                setattr(owner, name, value)
            elif code and value.__code__ is not code:
                value.__code__ = code
            else:
                continue
            replaced.append(f"{owner.__name__}.{name}")
        return replaced[0] if replaced else ""


def _names(clocks: tuple[Any, ...]) -> Iterator[tuple[Any, str]]:
    yield from ((time, name) for name in _CLOCKS)
    yield from ((builtins, name) for name in _BUILTINS)
    for library in (math, statistics, np):
        members = vars(library).items()
        yield from ((library, n) for n, v in members if callable(v) and not isinstance(v, type))
    modules = [module for name, module in sys.modules.items() if name.startswith(_OURS)]
    classes = [
        member
        for module in modules
        for member in vars(module).values()
        if isinstance(member, type) and member.__module__ == module.__name__
    ]
    for owner in (*clocks, *modules, *classes):
        yield from ((owner, name) for name in vars(owner) if not name.startswith("__"))
