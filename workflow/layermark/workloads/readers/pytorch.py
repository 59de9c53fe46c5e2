"""Recognises a PyTorch model. PyTorch is imported only when there is one to read."""

import re
import zipfile
from contextlib import suppress

from layermark.core.errors import BadInput, Place
from layermark.core.values import shorten
from layermark.runtimes import TorchModel
from layermark.workloads.readers.base import Reader, Source
from layermark.workloads.text import find_file
from layermark.workloads.workload import Workload

_FUNCTION = re.compile(r"(.+\.py):(\w+)", re.IGNORECASE)
_PICKLE_START = re.compile(rb"\x80[\x02-\x05]")
_HOW_TO_EXPORT = (
    "is a pickled checkpoint, which Layermark does not load: a pickle can run code, and weights "
    "alone do not tell the layers. Export the model with "
    'torch.export.save(torch.export.export(model, example_inputs), "model.pt2"), '
    "or name a function that returns the model and its example inputs, as in net.py:build"
)


def read_objects(model: TorchModel) -> Workload:
    """Reads a module with its inputs, an exported program, or a function that returns either."""
    _read_model(model, workload := Workload("model", "the PyTorch model"))
    workload.announce()
    return workload


def _read_model(model: TorchModel, workload: Workload) -> None:
    try:
        from layermark.workloads.readers.pytorch_model import read_model
    except ModuleNotFoundError as error:
        problem = f"reading PyTorch needs the extra layermark[torch]: pip install {error.name}"
        raise BadInput(problem, workload.at()) from None
    read_model(model, workload)


def _read(source: Source) -> list[Workload]:
    workload = source.new_workload()
    if not source.path and (named := _FUNCTION.fullmatch(source.typed)):
        if not (path := find_file(named[1], source.folder)):
            raise BadInput(f"there is no file {shorten(named[1])}")
        workload = Workload(f"{path.stem}:{named[2]}", f"{path}:{named[2]}")
        model = TorchModel(path, named[2], source.dims)
    elif source.suffix == ".py":
        problem = f"name the function that returns the model and its inputs: {source.typed}:build"
        raise BadInput(problem, Place(source.typed))
    elif "archive_format" in _archived_names(source):
        model = TorchModel(source.path)
    elif _is_pickled(source):
        raise BadInput(_HOW_TO_EXPORT, workload.at())
    else:
        raise BadInput("is not a file from torch.export.save, or is cut short", workload.at())
    _read_model(model, workload)
    return [workload]


def _archived_names(source: Source) -> set[str]:
    """PyTorch's files are zip archives with everything in one folder."""
    if source.path and source.head.startswith(b"PK"):
        with suppress(zipfile.BadZipFile, OSError), zipfile.ZipFile(source.path) as archive:
            return {name.partition("/")[2] for name in archive.namelist()}
    return set()


def _is_pickled(source: Source) -> bool:
    return "data.pkl" in _archived_names(source) or bool(_PICKLE_START.match(source.head))


READER = Reader(
    "a PyTorch model",
    _read,
    knows_name=lambda source: (
        source.suffix in (".pt2", ".py") if source.path else bool(_FUNCTION.fullmatch(source.typed))
    ),
    knows_content=lambda source: _is_pickled(source) or "archive_format" in _archived_names(source),
)
