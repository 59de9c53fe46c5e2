"""The calls in a log of MIOpen or oneDNN, among any other output. Equal ones are read once."""

import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

from layermark.core.axes import Mode
from layermark.core.layer import Layer
from layermark.layers import KINDS
from layermark.layers._weighted import Weighted
from layermark.workloads.readers import miopen, onednn_verbose, table
from layermark.workloads.readers.base import Evidence, Reader, Source
from layermark.workloads.readers.lines import first_word
from layermark.workloads.readers.miopen import Command
from layermark.workloads.readers.onednn_verbose import Execution
from layermark.workloads.source_layer import SourceLayer
from layermark.workloads.workload import NoWork, Workload

Call = Command | Execution

_LONGEST_LINE = 1 << 16
# A progress bar's return, a shell's next command, or another process's line.
_BREAK = re.compile(r"\r|;|&&|(?=MIOpen(?:\(\w+\))?: Command)")


def is_log(text: str) -> bool:
    lines = _statements(io.StringIO(text, newline="\n"))
    might_be = onednn_verbose.MARK in text or miopen.MARK in text or miopen.BARE.search(f"\n{text}")
    return bool(might_be) and any(
        onednn_verbose.START.search(line) or miopen.command_in(line) for _, line in lines
    )


def read_log(lines: Iterable[str], workload: Workload) -> None:
    first_lines: dict[Call, int] = {}
    counts: dict[Call, int] = {}
    verbose = onednn_verbose.Reader()
    for number, line in _statements(lines):
        call = verbose.call_in(line) if onednn_verbose.MARK in line else miopen.command_in(line)
        if call:
            counts[call] = counts.get(call, 0) + 1
            first_lines.setdefault(call, number)
            workload.refuse_too_many(len(counts))
    made = {call.problem for call in counts if isinstance(call, Command) and not call.is_search}
    for call, count in counts.items():
        place = workload.at(first_lines[call])
        with workload.skipping(call.what[:40], place, count):
            if isinstance(call, Command) and call.is_search and call.problem in made:
                raise NoWork("it is the search before a call that is counted")
            draft = call.draft()
            draft.add_to(workload, draft.item(workload, count=count), place)
    workload.items = _with_biases(workload.items)


def _with_biases(items: list[SourceLayer]) -> list[SourceLayer]:
    """A data gradient does not show its layer's bias, and must not pass for another layer."""
    others = {item.layer for item in items if item.modes != (Mode.BACKWARD_DATA,)}
    biased = {replace(it, bias=False): it for it in others if isinstance(it, Weighted) and it.bias}
    twins: dict[Layer, Layer] = {bare: full for bare, full in biased.items() if bare not in others}
    return [replace(item, layer=twins.get(item.layer, item.layer)) for item in items]


def _statements(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    """With their numbers. A backslash continues a line."""
    number, start, begun = 1, 1, ""
    for line in lines:
        number += line.endswith("\n")
        said = line.lstrip("\ufeff").strip()
        if said.endswith("\\") and len(begun) < _LONGEST_LINE:
            begun += f"{said[:-1]} "
            continue
        said = begun + said
        for piece in _BREAK.split(said) if "\r" in said or said.count(miopen.MARK) > 1 else [said]:
            if not piece.startswith("#"):
                yield start, piece.strip()
        start, begun = number, ""
    yield start, begun


def _is_typed(text: str) -> bool:
    """Whether it begins as a list of our layers, whatever commands its remarks may quote."""
    header, word = table.find_header(text), (first_word(text) or "").lower()
    return word in KINDS or bool(header and "c" in header.keys)


def _read(source: Source) -> list[Workload]:
    workload = source.new_workload()
    with source.open_text() as file:
        # A very long line comes in pieces, so that memory stays small.
        read_log(iter(partial(file.readline, _LONGEST_LINE), ""), workload)
    return [workload]


READER = Reader(
    "a log of MIOpen or oneDNN",
    _read,
    knows_content=lambda source: not _is_typed(source.sample) and is_log(source.sample),
    evidence=Evidence.MARKED_LINES,
    reads_quoted_text=True,
)
