"""What a format has to do."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import ClassVar, TypeVar

from layermark.core.case import Case
from layermark.core.errors import Unsupported
from layermark.core.layer import Layer
from layermark.workloads.source_layer import SourceLayer
from layermark.workloads.workload import Workload

Use = tuple[SourceLayer, Case]
Word = TypeVar("Word")


def plain(name: str) -> str:
    """A name that no shell and none of these formats takes for anything else."""
    return re.sub(r"[^A-Za-z0-9_.:/+-]", "_", name)[:200]


def word_for(meanings: Mapping[Word, object], layer: Layer, key: str) -> Word:
    """A reader's table, backwards."""
    for word, value in meanings.items():
        if value == getattr(layer, key):
            return word
    raise Unsupported(f"{key}={getattr(layer, key)}")


def sizes(shape: Iterable[int], separator: str = "x") -> str:
    return separator.join(map(str, shape))


class Writer(ABC):
    preamble: ClassVar[Sequence[str]] = ()

    def arranged(self, uses: Sequence[Use]) -> list[Use]:
        """Each case once, under its first name and with the sum of its counts."""
        merged: dict[Case, SourceLayer] = {}
        for item, case in uses:
            first = merged.get(case, replace(item, count=0))
            merged[case] = replace(first, count=first.count + item.count)
        return [(item, case) for case, item in merged.items()]

    @abstractmethod
    def text(self, item: SourceLayer, case: Case) -> str:
        """As near as the format comes. Raises `Unsupported` if it has nothing like the layer."""

    @abstractmethod
    def read(self, text: str, workload: Workload) -> None: ...

    def read_back(self, text: str) -> SourceLayer:
        self.read(text, workload := Workload("", ""))
        if not workload.items:
            raise Unsupported(workload.skipped[0].reason)
        return workload.items[0]
