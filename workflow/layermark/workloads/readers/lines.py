"""A text file with a quoted layer or network on each line."""

import re
from dataclasses import replace

from layermark.core.errors import reported_at
from layermark.layers import is_network, parse_network, split_layer
from layermark.workloads.networks import states_batch
from layermark.workloads.readers.base import Evidence, Reader, Source
from layermark.workloads.source_layer import SourceLayer, make_source_layer
from layermark.workloads.text import statements
from layermark.workloads.workload import Workload

_QUOTES = "\"'\N{LEFT DOUBLE QUOTATION MARK}\N{RIGHT DOUBLE QUOTATION MARK}"
_START = re.compile(rf"(?:\s++|#[^\r\n]*+)*+[{_QUOTES}]?(\w+)[ \t]+(?:\w+[ \t]+)?\w+[ \t]*=")


def first_word(text: str) -> str | None:
    """If the text begins as a quoted layer does."""
    return start[1] if (start := _START.match(text)) else None


def _read(source: Source) -> list[Workload]:
    workload, lines = source.new_workload(), statements(source.text())
    workload.refuse_too_many(len(lines))
    for number, line in lines:
        with reported_at(workload.at(number)):
            workload.items.append(replace(_item(line.strip(_QUOTES), workload), line=number))
    return [workload]


def _item(line: str, workload: Workload) -> SourceLayer:
    if is_network(line):
        network = parse_network(line)
        return SourceLayer(
            workload.next_name(network.kind), network, workload.name, 1, states_batch(line)
        )
    kind, keys = split_layer(line)
    named = {"name": workload.next_name(kind.kind)} | keys
    return make_source_layer(kind, named, workload.at(), source=workload.name)


READER = Reader(
    "a quoted layer on each line",
    _read,
    knows_content=lambda source: bool(first_word(source.sample)),
    evidence=Evidence.FIRST_LINE,
)
