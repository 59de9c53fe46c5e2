"""A node's attributes, and what is known of its inputs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import onnx

from layermark.core.errors import Unsupported
from layermark.core.tensors import Shape
from layermark.workloads.readers.draft import LayerDraft
from layermark.workloads.readers.onnx_shapes import LATEST, Tensors

# Protobuf lets any field have any type or length, and these are what reading one then raises.
MALFORMED = (TypeError, ValueError, AttributeError, IndexError, ArithmeticError)


class Step(NamedTuple):
    """A node that is to become one layer."""

    proto: onnx.NodeProto
    origins: frozenset[int]  # the positions of the model's own nodes that it stands for
    left_out: tuple[str, ...] = ()


@dataclass(frozen=True)
class OnnxNode:
    proto: onnx.NodeProto
    tensors: Tensors

    @property
    def operator(self) -> str:
        """Empty if it is not one of the standard's."""
        return str(self.proto.op_type) if self.proto.domain in ("", "ai.onnx", LATEST) else ""

    @property
    def opset(self) -> int:
        return int(self.tensors.opsets.get(LATEST if self.proto.domain == LATEST else "", 0))

    def has_input(self, position: int) -> bool:
        return any(self.proto.input[position : position + 1])

    def shape(self, position: int) -> Shape:
        shape = self.tensors.shape(self.proto.input[position]) if self.has_input(position) else None
        if shape is None:
            raise Unsupported(self.tensors.why_unknown)
        return shape

    def dtype(self, name: str) -> str:
        """The element type of a tensor, as NumPy names it."""
        text = onnx.TensorProto.DataType.Name(self.tensors.element_type(name)).lower()
        return {"float": "float32", "double": "float64"}.get(text, text)

    @property
    def input_shapes(self) -> list[Shape]:
        return [self.shape(position) for position in range(len(self.proto.input))]

    @property
    def output_shapes(self) -> list[Shape]:
        shapes = [self.tensors.shape(name) for name in self.proto.output]
        if None in shapes:
            raise Unsupported(self.tensors.why_unknown)
        return [shape for shape in shapes if shape is not None]

    def get(self, name: str, default: Any = None, position: int | None = None) -> Any:
        """An attribute, or the input that later opsets have in its place."""
        if position is not None and self.has_input(position):
            if (value := self.tensors.value(self.proto.input[position])) is None:
                raise Unsupported(f"its {name} is not a constant within the model's file")
            return _as_typed(value.item()) if value.size == 1 else value.tolist()
        found = (onnx.helper.get_attribute_value(a) for a in self.proto.attribute if a.name == name)
        return _as_typed(next(found, default))

    def integers(self, name: str, position: int) -> list[int]:
        return [int(each) for each in np.ravel(self.get(name, [], position))]


Readers = dict[str, Callable[[OnnxNode], LayerDraft]]


def _as_typed(value: Any) -> Any:
    """ONNX keeps 1e-5 as the nearest float32, which is not the key that anyone would type."""
    if isinstance(value, float):
        return float(str(np.float32(value)))
    return value.decode() if isinstance(value, bytes) else value
