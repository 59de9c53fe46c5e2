"""A source is a file, a suite, or quoted text. This decides which, and which reader it needs."""

import io
import os
import re
from collections.abc import Mapping
from pathlib import Path

from layermark.core.errors import BadInput, Place, reported_at
from layermark.core.values import parse_key, shorten, suggestion, whole
from layermark.layers import KINDS, is_network, parse_network, split_layer
from layermark.workloads import suites
from layermark.workloads.networks import items_of
from layermark.workloads.readers import benchdnn, dnnmark, lines, logs, table
from layermark.workloads.source_layer import make_source_layer
from layermark.workloads.text import MOST_BYTES, decoded, opened, read_head
from layermark.workloads.workload import Workload

Dims = Mapping[str, int]  # the sizes of a model's symbolic dimensions

_MOST_STREAMED_BYTES = 2 << 30
_ONNX_START = re.compile(rb"\x08[\x01-\x1f][\x12\x1a\x22\x28\x32\x3a\x42]")  # a version, and a tag
_FORMATS = (
    "an ONNX model, a log of MIOpen or oneDNN, benchdnn's shapes, a table with a column `type`, "
    "a .dnnmark file, or a quoted layer on each line"
)


def parse_dims(sizes: Mapping[str, str]) -> Dims:
    return {name.strip().lower(): parse_key(name, size, whole(0)) for name, size in sizes.items()}


def read_source(
    source: str, place: Place | None = None, folder: Path = Path(), dims: Dims | None = None
) -> Workload:
    """A relative path is looked for in the working folder, and then in `folder`."""
    path = find_file(source, folder)
    if source.lower() in suites.NAMES and (not path or path.is_dir()):
        return suites.read_suite(source.lower(), dims or {})
    if path:
        return read_file(path, dims)
    workload = Workload("", shorten(source))
    if logs.is_log(source):
        logs.read_log(source.splitlines(keepends=True), workload)
    elif benchdnn.is_batch(source):
        benchdnn.read_batch(source, workload, folder / "-")
    elif "=" in source and len(source.split()) > 1:
        return _quoted(source, place or workload.at())
    else:
        layer = 'a layer is quoted with its keys, as in "softmax n=8 c=1000"'
        hint = f"{layer}. For a suite, {suggestion(source, suites.NAMES)}"
        raise BadInput(f"there is no file {shorten(source)}; {hint}", place)
    workload.announce()
    return workload


def _quoted(text: str, place: Place) -> Workload:
    with reported_at(place):
        if is_network(text):
            return Workload("", place.source, items_of(parse_network(text), text))
        return Workload("", place.source, [make_source_layer(*split_layer(text), place)])


def find_file(name: str, folder: Path) -> Path | None:
    # os.path, since Path raises where a quoted layer is too long to be a file's name.
    expanded = os.path.expanduser(name)  # noqa: PTH111
    return next(filter(os.path.exists, (Path(expanded), folder / expanded)), None) if name else None


def read_file(path: Path, dims: Dims | None = None) -> Workload:
    workload, head = Workload(path.stem, str(path)), read_head(path, MOST_BYTES)
    sample, is_whole = head.decode("utf-8-sig", "replace"), len(head) <= MOST_BYTES
    if path.suffix.lower() == ".dnnmark" or dnnmark.has_section(sample):
        workload.items = dnnmark.read_dnnmark(decoded(head, path), path)
    elif path.suffix.lower() == ".onnx" or _ONNX_START.match(head):
        _read_onnx(head if is_whole else _whole(path), workload, dims or {})
    elif not _is_typed(sample) and logs.is_log(sample):
        with io.BytesIO(head) if is_whole else opened(_within_limit(path)) as file:
            logs.read_log(logs.lines_of(file), workload)
    else:
        _read_text(decoded(head, path), workload, path)
    workload.announce()
    return workload


def _is_typed(text: str) -> bool:
    """Whether it begins as a list of our layers, whatever commands its remarks may quote."""
    header, word = table.find_header(text), (lines.first_word(text) or "").lower()
    return word in KINDS or bool(header and "c" in header.keys)


def _read_text(text: str, workload: Workload, path: Path) -> None:
    if header := table.find_header(text):
        table.read_table(text, header, workload)
    elif lines.first_word(text):
        lines.read_lines(text, workload)
    elif benchdnn.is_batch(text):
        benchdnn.read_batch(text, workload, path)
    else:
        raise BadInput(f"has no layers: expected {_FORMATS}", workload.at(1))


def _within_limit(path: Path) -> Path:
    if not path.is_file():
        raise BadInput(f"is past a pipe's limit of {MOST_BYTES >> 20} MiB", Place(str(path)))
    if path.stat().st_size > _MOST_STREAMED_BYTES:
        raise BadInput(f"is past the limit of {_MOST_STREAMED_BYTES >> 30} GiB", Place(str(path)))
    return path


def _whole(path: Path) -> bytes:
    with opened(_within_limit(path)) as file:
        return file.read()


def _read_onnx(content: bytes, workload: Workload, dims: Dims) -> None:
    try:
        from layermark.workloads.readers.onnx_model import read_model
    except ModuleNotFoundError as error:
        problem = f"reading ONNX needs the extra layermark[onnx]: pip install {error.name}"
        raise BadInput(problem, workload.at()) from None
    read_model(content, workload, dims)
