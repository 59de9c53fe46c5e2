"""Recognises an ONNX model. The `onnx` package is imported only when there is one to read."""

import re

from layermark.core.errors import BadInput
from layermark.workloads.readers.base import Reader, Source
from layermark.workloads.workload import Workload

_START = re.compile(rb"\x08[\x01-\x1f][\x12\x1a\x22\x28\x32\x3a\x42]")  # a version, and a tag


def _read(source: Source) -> list[Workload]:
    workload = source.new_workload()
    try:
        from layermark.workloads.readers.onnx_model import read_model
    except ModuleNotFoundError as error:
        problem = f"reading ONNX needs the extra layermark[onnx]: pip install {error.name}"
        raise BadInput(problem, workload.at()) from None
    with source.open() as file:
        read_model(file.read(), workload, source.dims, source.inputs)
    return [workload]


READER = Reader(
    "an ONNX model",
    _read,
    knows_name=lambda source: source.suffix == ".onnx",
    knows_content=lambda source: bool(_START.match(source.head)),
)
