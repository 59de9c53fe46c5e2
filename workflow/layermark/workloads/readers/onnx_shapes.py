"""The shape of each tensor of an ONNX graph.

ONNX's inference of a whole model stops at shapes that a graph computes, as a transformer's does.
So it runs node by node, and the small tensors that such arithmetic gives are evaluated.
"""

import math
import warnings
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from layermark.core.tensors import Shape

_MOST_EVALUATED = 64  # elements
_MOST_IN_MASKS = 1 << 28  # elements, of all the tensors that one mask is made from
_MASKING = {
    *("Constant", "ConstantOfShape", "Range", "Trilu", "Cast", "CastLike", "Identity", "Where"),
    *("Add", "Sub", "Mul", "And", "Or", "Not", "Equal", "Less", "LessOrEqual", "Greater"),
    *("GreaterOrEqual", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Expand"),
    *("Slice", "Concat", "Gather", "GatherND", "ScatterND"),
}
_NO_NAMES = ("", "?", "-1", "none", "unk", "unknown", "dynamic")
MEASURES = ("Shape", "Size")
# Before these opsets, inference keeps a window that begins in padding, and knows no comparison.
_LEAST_OPSETS = {
    **dict.fromkeys(("MaxPool", "AveragePool", "LpPool"), 22),
    **dict.fromkeys(("GreaterOrEqual", "LessOrEqual"), 16),
}


def size_names(tensor: onnx.ValueInfoProto) -> list[int | str]:
    """Each size, or else its name in lower case. One without a name is `tensor.axis`."""

    def named(axis: int, size: onnx.TensorShapeProto.Dimension) -> int | str:
        if size.HasField("dim_value") and size.dim_value >= 0:
            return size.dim_value
        name = size.dim_param.lower()
        return f"{tensor.name.lower()}.{axis}" if name in _NO_NAMES else name

    return [named(*each) for each in enumerate(tensor.type.tensor_type.shape.dim)]


class Tensors:
    def __init__(self, model: onnx.ModelProto, sizes: Mapping[str, int]) -> None:
        graph = model.graph
        self.opsets = {e.domain.removeprefix("ai.onnx"): e.version for e in model.opset_import}
        self.constants = {""} | {tensor.name for tensor in graph.initializer}
        self.computed: set[str] = set()  # from the model's inputs
        self._model, self._sizes = model, sizes
        self._types = {tensor.name: self._sized(tensor) for tensor in graph.input}
        self._values: dict[str, onnx.TensorProto] = {}
        self._stored = {each.name: each for each in graph.initializer if not each.external_data}
        for tensor in graph.initializer:
            self._types[tensor.name] = helper.make_tensor_type_proto(tensor.data_type, tensor.dims)
            if math.prod(tensor.dims) <= _MOST_EVALUATED and not tensor.external_data:
                self._values[tensor.name] = tensor
        declared = {tensor.name: tensor for tensor in (*graph.value_info, *graph.output)}
        for node in graph.node:
            self._infer(node)
            for name in node.output:
                if self.shape(name) is None and name in declared:
                    self._types[name] = self._sized(declared[name])
            has_body = any(attribute.HasField("g") for attribute in node.attribute)
            if node.op_type in MEASURES or (self.constants.issuperset(node.input) and not has_body):
                self.constants.update(node.output)
                self._evaluate(node)
            else:
                self.computed.update(node.output)

    def shape(self, name: str) -> Shape | None:
        tensor = self._types.get(name, onnx.TypeProto()).tensor_type
        sizes = tensor.shape.dim
        if tensor.HasField("shape") and all(size.HasField("dim_value") for size in sizes):
            return tuple(size.dim_value for size in sizes)
        return None

    def element_type(self, name: str) -> int:
        return int(self._types.get(name, onnx.TypeProto()).tensor_type.elem_type)

    def value(self, name: str) -> Any:
        with suppress(KeyError, TypeError, ValueError):
            return numpy_helper.to_array(self._values[name])
        return None

    def is_zero(self, name: str) -> bool:
        """Whether it is known to be, however large it is."""
        value = self._known(name)
        return value is not None and not value.any()

    def mask(self, name: str) -> Any:
        """Its value where no token is padding: the model's integer inputs are all ones."""
        nodes, wanted, given = [], {name}, {}
        for node in reversed(self._model.graph.node):
            if wanted.intersection(node.output) - self._values.keys():
                nodes.append(node)
                wanted |= set(node.input) - {""}
        shapes = list(map(self.shape, wanted))
        if (
            not _MASKING.issuperset(node.op_type for node in nodes)
            or sum(math.inf if s is None else math.prod(s) for s in shapes) > _MOST_IN_MASKS
        ):
            return None
        with suppress(Exception), warnings.catch_warnings(action="ignore"):
            for leaf in wanted.difference(*(node.output for node in nodes)):
                dtype = helper.tensor_dtype_to_np_dtype(self.element_type(leaf))
                is_flags = leaf not in self.constants and dtype.kind in "biu"
                given[leaf] = (
                    np.ones(self.shape(leaf) or (), dtype) if is_flags else self._known(leaf)
                )
            if all(value is not None for value in given.values()):
                return self._run(nodes[::-1], given, [name])[0]
        return None

    def _known(self, name: str) -> Any:
        return (
            numpy_helper.to_array(self._stored[name]) if name in self._stored else self.value(name)
        )

    def _sized(self, tensor: onnx.ValueInfoProto) -> onnx.TypeProto:
        if not tensor.type.tensor_type.HasField("shape"):
            return tensor.type
        sizes = [self._sizes.get(s) if isinstance(s, str) else s for s in size_names(tensor)]
        return helper.make_tensor_type_proto(tensor.type.tensor_type.elem_type, sizes)

    def _infer(self, node: onnx.NodeProto) -> None:
        domain = node.domain.removeprefix("ai.onnx")
        # onnx has many kinds of error. Each leaves the shapes unknown, and the reader says so.
        with suppress(Exception):
            version = max(self.opsets[domain], _LEAST_OPSETS.get(node.op_type, 0))
            self._types |= onnx.shape_inference.infer_node_outputs(
                onnx.defs.get_schema(node.op_type, version, domain),
                node,
                {name: self._types[name] for name in node.input if name},
                {name: self._values[name] for name in node.input if name in self._values},
                opset_imports=list(self._model.opset_import),
                ir_version=self._model.ir_version,
            )

    def _evaluate(self, node: onnx.NodeProto) -> None:
        shapes = [self.shape(name) for name in node.output]
        if any(shape is None or math.prod(shape) > _MOST_EVALUATED for shape in shapes):
            return
        given = {name: self.value(name) for name in node.input if name}
        with suppress(Exception), warnings.catch_warnings(action="ignore"):
            if node.op_type in MEASURES and (shape := self.shape(node.input[0])) is not None:
                given = {node.input[0]: np.broadcast_to(np.int8(0), shape)}
            if all(value is not None for value in given.values()):
                results = self._run([node], given, node.output)
                for name, result in zip(node.output, results, strict=True):
                    self._values[name] = numpy_helper.from_array(np.asarray(result), name)

    def _run(self, nodes: list[onnx.NodeProto], given: dict[str, Any], names: Iterable[str]) -> Any:
        """In a graph, since a lone node is run as the latest opset defines it."""
        untyped = helper.make_empty_tensor_value_info
        graph = helper.make_graph(nodes, "", list(map(untyped, given)), list(map(untyped, names)))
        return ReferenceEvaluator(graph, opsets=self.opsets).run(None, given)
