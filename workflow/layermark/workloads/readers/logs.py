"""A log or a script with the calls of one or more tools, among any other output."""

import io

from layermark.workloads.readers import registered, table
from layermark.workloads.readers.base import Evidence, Reader, Source
from layermark.workloads.readers.scanning import LogFormat, read_calls, statements_of
from layermark.workloads.workload import Workload


def _is_log(source: Source) -> bool:
    text = f"\n{source.sample}"
    if not (likely := [each for each in registered(LogFormat) if each.hint.search(text)]):
        return False
    if (header := table.find_header(text)) and "c" in header.keys:
        return False  # a table of our layers, whose remarks quote commands
    lines = statements_of(io.StringIO(text, newline="\n"))
    return any(each.shows(line) for _, line in lines for each in likely)


def _read(source: Source) -> list[Workload]:
    workload, scanners = source.new_workload(), [each.scanner for each in registered(LogFormat)]
    with source.open_text() as file:
        read_calls(file, workload, source.path or source.folder / "-", scanners)
    return [workload]


READER = Reader(
    "a log of a library such as cuDNN, MIOpen or oneDNN",
    _read,
    knows_content=_is_log,
    evidence=Evidence.MARKED_LINES,
    reads_quoted_text=True,
)
