"""Finds the reader for a source: a file, a model's name, a built-in suite, or quoted text."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from layermark.core.errors import BadInput, Place, reported_at, warn
from layermark.core.values import parse_key, shorten, suggestion, whole
from layermark.layers import is_network, parse_network, split_layer
from layermark.runtimes import OnnxModel, TorchModel
from layermark.workloads import suites
from layermark.workloads.networks import items_of
from layermark.workloads.readers import registered
from layermark.workloads.readers.base import Dims as Dims
from layermark.workloads.readers.base import Reader, Source
from layermark.workloads.readers.pytorch import read_objects
from layermark.workloads.source_layer import make_source_layer
from layermark.workloads.text import find_file
from layermark.workloads.workload import Workload


def parse_dims(sizes: Mapping[str, str]) -> Dims:
    return {name.strip().lower(): parse_key(name, size, whole(0)) for name, size in sizes.items()}


def read_workloads(
    typed: str | TorchModel,
    place: Place | None = None,
    folder: Path = Path(),
    dims: Dims | None = None,
    inputs: str | None = None,
) -> list[Workload]:
    """Read a source. Most give one workload; a language model gives prefill and decode.

    A relative path is looked for in the working folder, and then in `folder`.
    """
    inputs_file = find_file(inputs, folder) if inputs else None
    if inputs and not inputs_file:
        raise BadInput(f"there is no file {shorten(inputs)}", place)
    if isinstance(typed, TorchModel):
        workloads = [read_objects(replace(typed, dims=dims or {}))]
    else:
        workloads = _read(Source(typed, folder, dims or {}, inputs_file), place)
    if inputs and not any(isinstance(each.model, OnnxModel) for each in workloads):
        warn(f"only an ONNX model takes inputs, so {inputs} is not used", workloads[0].at())
    return workloads


def _read(source: Source, place: Place | None) -> list[Workload]:
    typed = source.typed
    if typed.lower() in suites.NAMES and (not source.path or source.path.is_dir()):
        return [suites.read_suite(typed.lower(), source.dims)]
    if reader := _reader_by_name(source) or _reader_by_content(source):
        workloads = reader.read(source)
        for workload in workloads:
            workload.announce()
        return workloads
    if source.path:
        source.text()  # a file past the limit may have its layers further on, so say that instead
        *formats, last = (reader.description for reader in _readers())
        problem = f"has no layers: expected {', '.join(formats)}, or {last}"
        raise BadInput(problem, Place(str(source.path), 1))
    if "=" in typed and len(typed.split()) > 1:
        return [_quoted_layer(typed, place or Place(shorten(typed)))]
    layer = 'a layer is quoted with its keys, as in "softmax n=8 c=1000"'
    hint = f"{layer}. For a suite, {suggestion(typed, suites.NAMES)}"
    raise BadInput(f"there is no file {shorten(typed)}; {hint}", place)


def read_source(
    typed: str, place: Place | None = None, folder: Path = Path(), dims: Dims | None = None
) -> Workload:
    """Read a source for a caller that can use only one workload."""
    first, *others = read_workloads(typed, place, folder, dims)
    if others:
        raise BadInput(f"has {len(others) + 1} workloads, where one is needed", first.at())
    return first


def names_a_source(typed: str, folder: Path) -> bool:
    """Whether it is the name of a file, a suite or a model, and not quoted text."""
    source = Source(typed, folder)
    return bool(source.path or typed.lower() in suites.NAMES or _reader_by_name(source))


def _readers() -> list[Reader]:
    return sorted(registered(Reader), key=lambda reader: reader.evidence)


def _reader_by_name(source: Source) -> Reader | None:
    return next((reader for reader in _readers() if reader.knows_name(source)), None)


def _reader_by_content(source: Source) -> Reader | None:
    able = (reader for reader in _readers() if source.path or reader.reads_quoted_text)
    return next((reader for reader in able if reader.knows_content(source)), None)


def _quoted_layer(text: str, place: Place) -> Workload:
    with reported_at(place):
        if is_network(text):
            return Workload("", place.source, items_of(parse_network(text), text))
        return Workload("", place.source, [make_source_layer(*split_layer(text), place)])
