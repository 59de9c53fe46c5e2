"""Noticing that a kernel has replaced the clock, or the code that checks its outputs."""

import builtins
import math
import statistics
import sys
import time
from collections.abc import Iterator, Sequence
from operator import is_
from types import FunctionType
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
        self._sealed = [
            (owner, {name: vars(owner)[name] for name in names}) for owner, names in _names(clocks)
        ]
        values = (value for _, members in self._sealed for value in members.values())
        self._codes = {value: value.__code__ for value in values if isinstance(value, FunctionType)}

    def mend(self) -> str:
        """Puts back whatever was replaced, and names the first of it; or returns nothing."""
        replaced = []
        for owner, members in self._sealed:
            if not all(map(is_, map(vars(owner).get, members), members.values())):  # quick
                for name in [n for n, value in members.items() if vars(owner).get(n) is not value]:
                    setattr(owner, name, members[name])
                    replaced.append(f"{owner.__name__}.{name}")
        for function, code in self._codes.items():
            if function.__code__ is not code:
                function.__code__ = code
                replaced.append(function.__qualname__)
        return replaced[0] if replaced else ""


def _names(clocks: tuple[Any, ...]) -> Iterator[tuple[Any, Sequence[str]]]:
    yield time, _CLOCKS
    yield builtins, _BUILTINS
    for library in (math, statistics, np):
        members = vars(library).items()
        yield library, [n for n, v in members if callable(v) and not isinstance(v, type)]
    modules = [module for name, module in sys.modules.items() if name.startswith(_OURS)]
    classes = [
        member
        for module in modules
        for member in vars(module).values()
        if isinstance(member, type) and member.__module__ == module.__name__
    ]
    for clock in clocks:  # `cupy.cuda.is_available` keeps its answer in a private name
        yield clock, [name for name in vars(clock) if not name.startswith("_")]
    for owner in (*modules, *classes):
        yield owner, [name for name in vars(owner) if not name.startswith("__")]
