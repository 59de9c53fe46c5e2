"""Whole models, each in its own runtime: ONNX Runtime or PyTorch.

The classes here only say where a model is. They hold plain values, so they can be sent to a worker
process, where `onnx_runtime.py` or `pytorch.py` loads the same model with the same inputs.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class OnnxModel:
    path: Path
    dims: Mapping[str, int] = field(default_factory=dict)  # the sizes of its symbolic dimensions
    batch_names: tuple[str, ...] = ()  # the dimensions that take the batch size instead
    inputs: Path | None = None  # an .npz file with arrays for some or all of its inputs

    def sizes(self, batch: int) -> dict[str, int]:
        return {**self.dims, **dict.fromkeys(self.batch_names, batch)}


@dataclass(frozen=True)
class TorchModel:
    """A `.pt2` file, a function in a Python file, or objects that were given to the API."""

    path: Path | None = None
    function: str = ""
    dims: Mapping[str, int] = field(default_factory=dict)  # keyword arguments for the function
    objects: object = None  # `pytorch.saved` turns these into a file for another process


Model = OnnxModel | TorchModel
