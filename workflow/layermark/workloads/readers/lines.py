"""A text file with a quoted layer or network on each line."""

import re
from dataclasses import dataclass, replace

from layermark.core.errors import Unsupported, reported_at
from layermark.layers import KINDS, is_network, parse_network, split_layer
from layermark.workloads.networks import states_batch
from layermark.workloads.readers.base import Evidence, Reader, Source
from layermark.workloads.readers.draft import LayerDraft
from layermark.workloads.readers.scanning import Call, LogFormat, Scanner
from layermark.workloads.source_layer import SourceLayer, make_source_layer
from layermark.workloads.text import statements
from layermark.workloads.workload import Workload

_QUOTES = "\"'\N{LEFT DOUBLE QUOTATION MARK}\N{RIGHT DOUBLE QUOTATION MARK}"
_START = re.compile(rf"(?:\s++|#[^\r\n]*+)*+[{_QUOTES}]?(\w+)[ \t]+(?:\w+[ \t]+)?\w+[ \t]*=")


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


@dataclass(frozen=True)
class _QuotedLayer(Call):
    """One of our layers among other tools' commands."""

    text: str

    @property
    def what(self) -> str:
        return self.text.split()[0]

    def name_and_repeats(self) -> tuple[str, int]:
        return split_layer(self.text)[1].get("name", ""), 1

    def draft(self) -> LayerDraft:
        if is_network(self.text):
            raise Unsupported("a network cannot stand among other tools' lines")
        kind, keys = split_layer(self.text)
        return LayerDraft(kind.kind, keys)


class _Scanner(Scanner):
    def scan(self, line: str, number: int) -> bool:
        start = _START.match(line) if " c=" in line else None
        if is_layer := bool(start and start[1].lower() in (*KINDS, "network")):
            self.tally.add(_QuotedLayer(statements(line)[0][1].strip(_QUOTES)), number)
        return is_layer


# These lines alone make no log: in a file of nothing else, a fault is an error and not a skip.
LOG = LogFormat(re.compile(r"\A(?!)"), lambda _: False, _Scanner)
READER = Reader(
    "a quoted layer on each line",
    _read,
    knows_content=lambda source: bool(_START.match(source.sample)),
    evidence=Evidence.FIRST_LINE,
)
