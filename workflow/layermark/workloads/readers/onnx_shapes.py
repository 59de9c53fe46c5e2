"""The shape of each tensor of an ONNX graph.

ONNX's inference of a whole model stops at shapes that a graph computes, as a transformer's does.
So it runs node by node, and the small tensors that such arithmetic gives are evaluated.
"""

import math
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from layermark.core.tensors import Shape
from layermark.core.values import shorten
from layermark.runtimes.onnx_runtime import node_name, size_names

_MOST_EVALUATED = 64  # elements
_MOST_IN_MASKS = 1 << 28  # elements, of all the tensors that one mask is made from
_MASKING = {
    *("Constant", "ConstantOfShape", "Range", "Trilu", "Cast", "CastLike", "Identity", "Where"),
    *("Add", "Sub", "Mul", "And", "Or", "Not", "Equal", "Less", "LessOrEqual", "Greater"),
    *("GreaterOrEqual", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Expand"),
    *("Slice", "Concat", "Gather", "GatherND", "ScatterND"),
}
LATEST = "layermark"  # the domain of standard nodes that we write, in the latest opset
MEASURES = ("Shape", "Size")
# Before these opsets, inference keeps a window that begins in padding, and knows no comparison.
# ONNX Runtime writes LayerNormalization into models of any opset.
_LEAST_OPSETS = {
    **dict.fromkeys(("MaxPool", "AveragePool", "LpPool"), 22),
    **dict.fromkeys(("GreaterOrEqual", "LessOrEqual"), 16),
    "LayerNormalization": 17,
}


class Rewritten(NamedTuple):
    nodes: list[onnx.NodeProto]  # those that take the place of one of the model's
    types: dict[str, onnx.TypeProto]  # of their results, where ONNX cannot infer them


class Tensors:
    def __init__(
        self,
        model: onnx.ModelProto,
        sizes: Mapping[str, int],
        folder: Path,
        rewrite: Callable[[onnx.NodeProto, "Tensors"], Rewritten],
        observed: Mapping[str, onnx.TypeProto],
    ) -> None:
        graph = model.graph
        self.opsets = {e.domain.removeprefix("ai.onnx"): e.version for e in model.opset_import}
        self.opsets[LATEST] = onnx.defs.onnx_opset_version()
        self.constants = {""} | {tensor.name for tensor in graph.initializer}
        self.computed: set[str] = set()  # from the model's inputs
        self.outputs = {tensor.name for tensor in graph.output}
        self.nodes: list[tuple[onnx.NodeProto, int]] = []  # rewritten, each with its origin
        self.first_unknown = ""  # the node at which the shapes were lost
        self.remedy = ""
        self.readers: dict[str, list[onnx.NodeProto]] = defaultdict(list)
        for node in graph.node:
            for name in node.input:
                self.readers[name].append(node)
        operators = {str(node.op_type) for node in graph.node}
        self.is_quantised = any("Quantize" in each or "QLinear" in each for each in operators)
        self._model, self._sizes, self._folder = model, sizes, folder
        self._types = {tensor.name: self._sized(tensor) for tensor in graph.input}
        self._values: dict[str, onnx.TensorProto] = {}
        self._results: dict[object, Any] = {}
        self._stored = {each.name: each for each in graph.initializer}
        for tensor in graph.initializer:
            self._types[tensor.name] = helper.make_tensor_type_proto(tensor.data_type, tensor.dims)
            self._keep_if_small(tensor.name, tensor)
        declared = {each.name: self._sized(each) for each in (*graph.value_info, *graph.output)}
        stated = declared | dict(observed)
        for position, original in enumerate(graph.node):
            nodes, types = rewrite(original, self)
            for node in nodes:
                self.nodes.append((node, position))
                self._visit(node, types, stated)
            is_standard = original.domain in ("", "ai.onnx")
            for at, name in enumerate(original.output):
                is_needed = name and (self.readers[name] or (is_standard and at == 0))
                if is_needed and self.shape(name) is None and not self.first_unknown:
                    name = shorten(node_name(original, position))
                    self.first_unknown = f"{name} ({original.op_type[:40]!s})"

    def _visit(
        self,
        node: onnx.NodeProto,
        known: Mapping[str, onnx.TypeProto],
        stated: Mapping[str, onnx.TypeProto],
    ) -> None:
        self._infer(node)
        for name in node.output:
            if name in known:
                self._types[name] = known[name]
            elif self.shape(name) is None and name in stated:
                self._types[name] = stated[name]
        has_body = any(attribute.HasField("g") for attribute in node.attribute)
        is_fixed = self.constants.issuperset(node.input) and "Random" not in str(node.op_type)
        if node.op_type in MEASURES or (is_fixed and not has_body):
            self.constants.update(node.output)
            self._evaluate(node)
        else:
            self.computed.update(node.output)

    @property
    def why_unknown(self) -> str:
        if not self.first_unknown:
            return "the shape of its input cannot be inferred"
        problem = f"shapes cannot be inferred from the node {self.first_unknown} on"
        return f"{problem}. {self.remedy}" if self.remedy else problem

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
        for node, _ in reversed(self.nodes):
            unknown = (n for n in node.output if n not in self._values and n not in self._stored)
            if wanted.intersection(unknown):
                if node.op_type not in _MASKING:
                    return None
                nodes.append(node)
                wanted |= set(node.input) - {""}
        shapes = list(map(self.shape, wanted))
        if sum(math.inf if s is None else math.prod(s) for s in shapes) > _MOST_IN_MASKS:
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
        return self._loaded(self._stored[name]) if name in self._stored else self.value(name)

    def _loaded(self, tensor: onnx.TensorProto) -> Any:
        """Its value, from the file beside the model if need be. None if that is missing."""
        copy = onnx.TensorProto()  # reading a value would put it into the model
        copy.CopyFrom(tensor)
        with suppress(Exception), warnings.catch_warnings(action="ignore"):
            return numpy_helper.to_array(copy, str(self._folder))
        return None

    def _keep_if_small(self, name: str, tensor: onnx.TensorProto) -> None:
        if math.prod(tensor.dims) > _MOST_EVALUATED:
            return
        if not tensor.external_data:
            self._values[name] = tensor
        elif (value := self._loaded(tensor)) is not None:
            self._values[name] = numpy_helper.from_array(value, name)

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
                onnx.defs.get_schema(node.op_type, version, "" if domain == LATEST else domain),
                node,
                {name: self._types[name] for name in node.input if name},
                {name: self._values[name] for name in node.input if name in self._values},
                opset_imports=[helper.make_opsetid("", version)],
                ir_version=self._model.ir_version,
            )

    def _evaluate(self, node: onnx.NodeProto) -> None:
        stored = [each.t for each in node.attribute if each.HasField("t")]
        if node.op_type == "Constant" and node.output and stored:
            self._stored[node.output[0]] = stored[0]
            self._keep_if_small(node.output[0], stored[0])
            return
        shapes = [self.shape(name) for name in node.output]
        if any(shape is None or math.prod(shape) > _MOST_EVALUATED for shape in shapes):
            return
        given = {name: self.value(name) for name in node.input if name}
        with suppress(Exception), warnings.catch_warnings(action="ignore"):
            operands: list[object] = [_fingerprint(given.get(name)) for name in node.input]
            if node.op_type in MEASURES and (shape := self.shape(node.input[0])) is not None:
                given, operands = {node.input[0]: np.broadcast_to(np.int8(0), shape)}, [shape]
            if all(value is not None for value in given.values()):
                # Every block of a model repeats the same arithmetic, and the evaluator is slow.
                settings = (each.SerializeToString() for each in node.attribute)
                key = (node.op_type, len(node.output), *settings, *operands)
                if key not in self._results:
                    self._results[key] = self._run([node], given, node.output)
                for name, result in zip(node.output, self._results[key], strict=True):
                    self._values[name] = numpy_helper.from_array(np.asarray(result), name)

    def _run(self, nodes: list[onnx.NodeProto], given: dict[str, Any], names: Iterable[str]) -> Any:
        """In a graph, since a lone node is run as the latest opset defines it."""
        untyped = helper.make_empty_tensor_value_info
        graph = helper.make_graph(nodes, "", list(map(untyped, given)), list(map(untyped, names)))
        return ReferenceEvaluator(graph, opsets=self.opsets).run(None, given)


def _fingerprint(value: Any) -> object:
    return None if value is None else (value.dtype, value.shape, value.tobytes())
