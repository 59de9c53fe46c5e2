"""What was read from one source, and what was not."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from layermark.core.errors import BadInput, Place, Unsupported
from layermark.core.values import shorten
from layermark.runtimes import Model
from layermark.workloads.source_layer import SourceLayer

MOST_LAYERS = 200_000
_MOST_LISTED = 20
_MOST_NODES = 3  # named in one line


class NoWork(Unsupported):
    """Raised by a reader for what costs no time when the model runs, such as a reshape."""


class Skipped(NamedTuple):
    """A part of a source that is not timed. If it does work, the workload's sum is incomplete."""

    what: str  # in the source's own words, such as ConvTranspose
    reason: str
    place: Place
    times: int = 1
    kind: str = ""  # the layer type that it would have been, if Layermark has one
    does_work: bool = True
    nodes: tuple[str, ...] = ()  # in a model, the names of its nodes or its module


class Generation(NamedTuple):
    """Which step of a language model's generation a workload is."""

    model: str
    phase: str  # prefill or decode
    length: int  # of the prompt, or of the context


@dataclass
class Workload:
    name: str
    origin: str  # as messages call it: a path, or a suite's name
    items: list[SourceLayer] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    dimensions: list[str] = field(default_factory=list)  # the names that `--dim` can size
    generation: Generation | None = None
    is_collection: bool = False  # of shapes that no model runs together, as DeepBench's
    parameters: int | None = None  # if the source tells
    model: Model | None = None  # if the source can also run whole, in its own runtime

    @property
    def is_complete(self) -> bool:
        """Whether its layers cover all the work that the source describes."""
        return not any(each.does_work for each in self.skipped)

    def at(self, line: int | None = None) -> Place:
        return Place(self.origin, line)

    def next_name(self, kind: str) -> str:
        return f"{kind}_{len(self.items)}"

    def refuse_too_many(self, layers: int) -> None:
        if layers > MOST_LAYERS:
            raise BadInput(f"is past the limit of {MOST_LAYERS:,} layers", self.at())

    @contextmanager
    def skipping(self, what: str, place: Place, times: int = 1, kind: str = "") -> Iterator[None]:
        """Record an unusable part of a generated file as skipped, so that the rest is read."""
        try:
            yield
        except (BadInput, Unsupported) as error:
            reason = error.problem if isinstance(error, BadInput) else str(error)
            does_work = not isinstance(error, NoWork)
            self.skipped.append(Skipped(what, reason, place, times, kind, does_work))

    def announce(self) -> None:
        """Say what was read and what was skipped. Refuses a source that gave nothing."""
        if not self.items:
            because = "".join(f"\n  {line}" for line in _listed(self.skipped))
            raise BadInput(f"has no layers that Layermark can time{because}", self.at())
        total, distinct = sum(i.count for i in self.items), len({i.layer for i in self.items})
        read = f"{total:,} layer{'s' * (total > 1)}" + f", {distinct:,} distinct" * (
            distinct < total
        )
        log = logging.getLogger("layermark")
        phase = f" for {self.generation.phase}" if self.generation else ""
        log.info("%s: read %s%s", self.origin, read, phase)
        if idle := [each for each in self.skipped if not each.does_work]:
            log.info("%s: passed over what does no work: %s", self.origin, _named(idle))
        for line in _listed([each for each in self.skipped if each.does_work]):
            log.warning("%s: %s", self.origin, line)


def skipped_work(workloads: Iterable[Workload]) -> Counter[str]:
    """How many skips do work, by layer type, or by the source's own word where there is none."""
    counts: Counter[str] = Counter()
    for each in (each for workload in workloads for each in workload.skipped if each.does_work):
        counts[each.kind or each.what] += each.times
    return counts


def note_ignored_dims(asked: Iterable[str], workloads: Iterable[Workload]) -> str:
    """A sentence about the dimensions that were given a size, but that no source has."""
    known = list(dict.fromkeys(name for workload in workloads for name in workload.dimensions))
    if not (ignored := [shorten(name) for name in asked if name not in known]):
        return ""
    sizes = f"size of {ignored[0]} was" if len(ignored) == 1 else f"sizes of {_some(ignored)} were"
    there = f"The dimensions are: {', '.join(known)}" if known else "All of the sizes are fixed"
    return f"The {sizes} ignored, because no source has such a dimension. {there}."


def _listed(skipped: Sequence[Skipped]) -> list[str]:
    """A line for each reason."""
    groups: dict[str, list[Skipped]] = {}
    for each in skipped:
        groups.setdefault(each.reason, []).append(each)
    lines = [f"skipped {_named(group)}: {reason}" for reason, group in groups.items()]
    if len(lines) > _MOST_LISTED:
        lines[_MOST_LISTED:] = ["skipped more, which `layermark inspect --json` lists"]
    return lines


def _named(group: Sequence[Skipped]) -> str:
    tally: Counter[str] = Counter()
    for each in group:
        tally[each.what] += each.times
    names = _some([f"{times:,} {what}" for what, times in tally.most_common()])
    lines = list(dict.fromkeys(str(each.place.line) for each in group if each.place.line))
    nodes = list(
        dict.fromkeys(name for each in group if each.does_work for name in each.nodes if name)
    )
    if nodes:
        others = f" and {len(nodes) - _MOST_NODES:,} more" * (len(nodes) > _MOST_NODES)
        return f"{names} (at {', '.join(map(shorten, nodes[:_MOST_NODES]))}{others})"
    return f"{names} (line{'s' * (len(lines) > 1)} {_some(lines)})" if lines else names


def _some(words: Sequence[str]) -> str:
    return ", ".join(words[:12]) + ", ..." * (len(words) > 12)
