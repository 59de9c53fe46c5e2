"""A language model's Hugging Face config.json: a file, a folder that has one, or `hf:NAME`."""

import json
import logging
from dataclasses import replace
from pathlib import Path

from layermark.core.axes import Mode
from layermark.core.case import Case
from layermark.core.errors import BadInput, Place, warn
from layermark.workloads.readers.base import Reader, Source
from layermark.workloads.readers.huggingface_families import architecture_of
from layermark.workloads.readers.huggingface_settings import Settings
from layermark.workloads.text import read_text
from layermark.workloads.transformer import Architecture, Stack, decoder, encoder
from layermark.workloads.workload import Generation, Workload

_PREFIX, _FILE = "hf:", "config.json"
_PHASES = {"prefill": "prompt", "decode": "context"}  # each with its dimension
_LENGTHS = {"prompt": 512, "context": 2048, "sequence_length": 128}  # unless --dim says otherwise


def _without_phase(source: Source) -> tuple[Source, str]:
    """`config.json#decode` asks for one of a decoder's workloads."""
    rest, mark, phase = source.typed.rpartition("#")
    is_picked = mark and phase in _PHASES and not source.path
    return (replace(source, typed=rest), phase) if is_picked else (source, "")


def _knows_name(source: Source) -> bool:
    source, phase = _without_phase(source)
    if phase and source.path and source.path.is_file():
        return True
    if not source.path:
        return source.typed.lower().startswith(_PREFIX)
    return (source.path / _FILE).is_file() if source.path.is_dir() else source.path.name == _FILE


def _knows_content(source: Source) -> bool:
    return source.sample.lstrip().startswith("{") and '"model_type"' in source.sample


def _read(source: Source) -> list[Workload]:
    source, picked = _without_phase(source)
    name, config = _load(source)
    if config.get(key := "quantization_config"):
        warn(f"{key} is not applied; choose a format with --weights", config.place_of(key))
    if config.get("text_config"):
        logging.getLogger("layermark").info("%s: only its text model is read", config.origin)
        outer, config = config, config.section("text_config")
        if outer.get("model_type") == "gemma3":
            config = config.with_defaults(model_type="gemma3_text")
        if outer.get("tie_word_embeddings"):
            config = config.with_defaults(tie_word_embeddings=True)
    model = architecture_of(config)

    def workload(own_name: str, dimension: str) -> tuple[Workload, int]:
        length = source.dims.get(dimension, min(_LENGTHS[dimension], model.positions))
        _check_length(dimension, length, model, Place(config.origin))
        return Workload(own_name, config.origin, dimensions=[dimension]), length

    if model.is_encoder:
        if picked:
            raise BadInput(f"is an encoder, which has no {picked}", Place(config.origin))
        whole, length = workload(name, "sequence_length")
        encoder(Stack(whole, model, length, modes=(Mode.INFERENCE,)))
        return [_counted(whole)]

    def step(phase: str) -> Workload:
        own, length = workload(phase, _PHASES[phase])
        own.generation = Generation(name, phase, length)
        tokens, context = (length, 0) if phase == "prefill" else (1, length)
        decoder(Stack(own, model, tokens, context, modes=(Mode.INFERENCE,)))
        return _counted(own)

    return [step(phase) for phase in ([picked] if picked else _PHASES)]


def _check_length(dimension: str, length: int, model: Architecture, place: Place) -> None:
    if not length:
        raise BadInput(f"{dimension} must be at least 1", place)
    if length > model.positions:
        problem = f"{dimension}={length} is past the model's {model.positions:,} positions"
        if not model.rotary_size:  # its table of positions has no such row
            raise BadInput(problem, place)
        warn(problem, place)


def _counted(workload: Workload) -> Workload:
    untied = (item for item in workload.items if not item.is_tied)
    workload.parameters = sum(
        item.count * spec.size
        for item in untied
        for spec in Case(item.layer, Mode.INFERENCE).weights.values()
    )
    return workload


def _load(source: Source) -> tuple[str, Settings]:
    """The model's name, and its config."""
    if not (path := source.path):
        origin, name = source.typed, source.typed[len(_PREFIX) :].strip()
        name, text = name.rpartition("/")[2], read_text(_download(name, Place(origin)))
    elif path.is_dir():
        origin, name, text = str(path / _FILE), path.absolute().name, read_text(path / _FILE)
    else:
        name = path.absolute().parent.name if path.name == _FILE else path.stem
        origin, text = str(path), source.text()
    try:
        stated = json.loads(text)
    except json.JSONDecodeError as error:
        raise BadInput(f"is not valid JSON: {error.msg}", Place(origin, error.lineno)) from None
    except (ValueError, RecursionError):
        raise BadInput("has a number too long, or nests too deeply", Place(origin)) from None
    if not isinstance(stated, dict):
        raise BadInput("is not a model's config, which is a JSON object", Place(origin, 1))
    return name, Settings(stated, origin, text)


def _download(name: str, place: Place) -> Path:
    """The config alone, into the hub's usual cache. `NAME@REVISION` picks a branch or a commit."""
    from huggingface_hub import hf_hub_download

    repository, _, revision = name.partition("@")
    try:
        return Path(hf_hub_download(repository, _FILE, revision=revision or None))
    except Exception as error:  # the hub's own, and those of whichever HTTP client it uses
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        advice = "Check the name; for a gated model run `hf auth login`, or save the file yourself"
        raise BadInput(f"its {_FILE} cannot be downloaded: {cause}. {advice}", place) from None


READER = Reader("a language model's config.json", _read, _knows_name, _knows_content)
