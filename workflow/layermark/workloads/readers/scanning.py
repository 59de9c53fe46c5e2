"""Finds the calls of several tools in one pass over a log, and counts those that are equal."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any, TextIO

from layermark.core.axes import Mode, Precision
from layermark.core.errors import Place
from layermark.core.layer import Layer
from layermark.layers._weighted import Weighted
from layermark.workloads.readers.draft import LayerDraft
from layermark.workloads.source_layer import SourceLayer
from layermark.workloads.workload import NoWork, Workload

_LONGEST_LINE = 1 << 16
# A shell's `;` or `&&` before a benchmark program, or another process's line that broke in.
_NEXT_COMMAND = re.compile(
    r"(?:;|&&)(?=[^;&]{0,400}?(?:Driver|bench|benchdnn)(?:\.exe)?[\"']?\s)"
    r"|(?=MIOpen(?:\(\w+\))?: Command)"
)
_OPEN_LIST = re.compile(r"--\S+[,+:] *$")


class Call(ABC):
    """What a log says of one call. Subclasses are frozen dataclasses, so that calls are counted."""

    @property
    @abstractmethod
    def what(self) -> str:
        """The tool's own word for the operation, under which a skipped call is listed."""

    @abstractmethod
    def draft(self) -> LayerDraft:
        """Raises `Unsupported` or `BadInput` if the call is none of our layers."""

    @property
    def is_preparation(self) -> bool:
        """Whether it only announces a layer, as a search for an algorithm does.

        It then counts as one call, unless the log also has the call itself.
        """
        return False

    @property
    def keys_in_search(self) -> dict[str, Any]:
        """The keys in which the layer of a search for this call differs from its own."""
        return {}

    def name_and_repeats(self) -> tuple[str, int]:
        return "", 1


@dataclass
class _Seen:
    line: int
    place: Place
    count: int = 0


class Tally:
    """The calls that were found in one source."""

    def __init__(self, workload: Workload, path: Path) -> None:
        self.workload, self.path = workload, path
        self._seen: dict[Call, _Seen] = {}

    def add(self, call: Call, line: int, place: Place | None = None) -> None:
        """`place` is for a call in another file, which the source includes on this line."""
        if not (seen := self._seen.get(call)):
            seen = self._seen[call] = _Seen(line, place or self.workload.at(line))
            self.workload.refuse_too_many(len(self._seen))
        seen.count += 1

    def fill_workload(self) -> None:
        found: list[tuple[int, SourceLayer]] = []
        known: set[Hashable] = set()
        for call, seen in sorted(self._seen.items(), key=lambda pair: pair[0].is_preparation):
            if item := self._read(call, seen, known):
                found.append((seen.line, item))
        items = (item for _, item in sorted(found, key=itemgetter(0)))
        self.workload.items = _with_biases(
            [replace(it, name=it.name or f"{it.layer.kind}_{at}") for at, it in enumerate(items)]
        )

    def _read(self, call: Call, seen: _Seen, known: set[Hashable]) -> SourceLayer | None:
        """The call's layer, with an empty name unless the log names it. Or else record a skip."""
        workload, what = self.workload, call.what[:40]
        count = 1 if call.is_preparation else seen.count
        with workload.skipping(what, seen.place, count):
            draft, (name, repeats) = call.draft(), call.name_and_repeats()
            with workload.skipping(what, seen.place, count * repeats, draft.kind):
                item = replace(draft.item(workload, count=count * repeats), name=name)
                if call.is_preparation and _identity(item) in known:
                    raise NoWork("it is the search or the set-up for a call that is counted")
                known.add(_identity(item))
                if searched := call.keys_in_search:
                    known.add(_identity(replace(item, layer=replace(item.layer, **searched))))
                draft.add_to(workload, item, seen.place)
                return item
        return None


def _identity(item: SourceLayer) -> Hashable:
    """Only the call itself shows whether the engine that was chosen uses tf32."""
    precision = Precision.F32 if item.precision is Precision.TF32 else item.precision
    return item.layer, item.modes, precision, item.layout


class Scanner(ABC):
    """Picks one tool's lines out of a log, and adds their calls to the tally."""

    def __init__(self, tally: Tally) -> None:
        self.tally = tally

    @abstractmethod
    def scan(self, line: str, number: int) -> bool:
        """Return whether the line is this tool's. Every line is offered, so this must be quick."""

    def finish(self) -> None:  # noqa: B027
        """Add the last call, if calls span several lines."""


@dataclass(frozen=True)
class LogFormat:
    """One tool's lines. A module in `readers` joins the reader of logs by defining one as `LOG`."""

    hint: re.Pattern[str]  # a quick test of a whole file, which may pass for others too
    shows: Callable[[str], object]  # whether one line proves that the file has this tool's calls
    scanner: Callable[[Tally], Scanner]


def read_calls(
    file: TextIO, workload: Workload, path: Path, kinds: Iterable[Callable[[Tally], Scanner]]
) -> None:
    tally = Tally(workload, path)
    scanners = [kind(tally) for kind in kinds]
    scans = [scanner.scan for scanner in scanners]
    for number, line in statements_of(file):
        for scan in scans:
            if scan(line, number):
                if scan is not scans[0]:  # most logs are of one tool
                    scans.sort(key=lambda each: each is not scan)
                break
    for scanner in scanners:
        scanner.finish()
    tally.fill_workload()


def statements_of(file: TextIO) -> Iterator[tuple[int, str]]:
    """Each command or line of output, with its line number. A backslash continues a line."""
    number, start, begun = 1, 1, ""
    # A very long line comes in pieces, so that memory stays small.
    for line in iter(partial(file.readline, _LONGEST_LINE), ""):
        number += line.endswith("\n")
        said = line.lstrip("\ufeff").strip()
        if begun:
            if said.startswith("#"):
                continue
            said = _joined(begun, said)
        if said.endswith("\\") and len(said) < _LONGEST_LINE and not said.startswith("#"):
            begun = said[:-1]
            continue
        if "\r" in said or ";" in said or "&&" in said or said.find("MIOpen(", 1) > 0:
            yield from ((start, piece) for piece in _pieces(said))
        elif said and said[0] != "#":
            yield start, said
        start, begun = number, ""
    if begun:
        yield start, begun.strip()


def _joined(begun: str, rest: str) -> str:
    """As in a shell, but benchdnn's batch files also continue a list such as `--dt=f32, \\`."""
    if rest.startswith("-") and not begun.endswith(tuple(",+:=")):
        return f"{begun} {rest}"
    is_open = not rest.startswith("--") and _OPEN_LIST.match(begun.rstrip().rpartition(" ")[2])
    return (begun.rstrip() if is_open else begun) + rest


def _pieces(said: str) -> Iterator[str]:
    for line in map(str.strip, said.split("\r")):  # a progress bar's return
        if not line.startswith("#"):
            yield from filter(None, map(str.strip, _NEXT_COMMAND.split(line)))


def after_program(line: str, program: re.Pattern[str]) -> str | None:
    """The arguments of a command, unless it stands in a comment."""
    found = program.search(line)
    return line[found.end() :] if found and " # " not in line[: found.start() + 1] else None


def _with_biases(items: list[SourceLayer]) -> list[SourceLayer]:
    """Give a data gradient its layer's bias, which it does not show, so that the two stay one."""
    others = {item.layer for item in items if item.modes != (Mode.BACKWARD_DATA,)}
    biased = {replace(it, bias=False): it for it in others if isinstance(it, Weighted) and it.bias}
    twins: dict[Layer, Layer] = {bare: full for bare, full in biased.items() if bare not in others}
    return [replace(item, layer=twins.get(item.layer, item.layer)) for item in items]
