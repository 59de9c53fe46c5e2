"""An ONNX model. Only the shapes of its weights are used, so their files need not be there."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from shlex import quote

import onnx
from google.protobuf.message import DecodeError
from onnx import inliner

from layermark.core.errors import BadInput, Unsupported, reported_at, warn
from layermark.core.layer import Layer
from layermark.core.values import shorten
from layermark.workloads.readers.draft import LayerDraft
from layermark.workloads.readers.onnx_fusion import fused_nodes
from layermark.workloads.readers.onnx_nodes import KINDS, draft_of
from layermark.workloads.readers.onnx_nodes.node import MALFORMED, OnnxNode
from layermark.workloads.readers.onnx_shapes import Tensors, size_names
from layermark.workloads.source_layer import SourceLayer
from layermark.workloads.workload import Workload


def read_model(content: bytes, workload: Workload, dims: Mapping[str, int]) -> None:
    with reported_at(workload.at()), _well_formed("is not an ONNX model, or is cut short"):
        model = onnx.load_model_from_string(content)
        model = inliner.inline_local_functions(model) if model.functions else model
        workload.refuse_too_many(len(model.graph.node))
        reader = _Reader(model, dims, workload)
    writers: dict[str, int] = {}  # the layer behind each tensor, through any skipped nodes
    for proto in reader.nodes:
        previous = writers.get(proto.input[0]) if proto.input else None
        operator = str(proto.op_type)[:40]
        with workload.skipping(operator, workload.at(), kind=KINDS.get(operator, "")):
            reader.add(proto, previous)
            previous = len(workload.items) - 1
        if previous is not None:
            writers |= dict.fromkeys(proto.output, previous)


class _Reader:
    def __init__(self, model: onnx.ModelProto, dims: Mapping[str, int], workload: Workload) -> None:
        inputs = _inputs(model.graph)
        batch_names = _batch_names(inputs, dims, workload)
        leading = (dims.get(s[0], 1) if isinstance(s[0], str) else s[0] for s in inputs if s)
        self._fixed_batch = None if batch_names else next(leading, 1) or 1
        self._workload = workload

        @cache
        def tensors(batch: int) -> Tensors:
            return Tensors(model, {**dims, **dict.fromkeys(batch_names, batch)})

        self.nodes = fused_nodes(model.graph, tensors(1))  # a fault here is the whole model's
        self._tensors = tensors

    def add(self, proto: onnx.NodeProto, previous: int | None) -> None:
        workload = self._workload
        draft, item = self._read(proto, 1)
        if draft.kind == "eltwise" and not self._fixed_batch and self._has_shapes(proto, 2):
            self._read(proto, 2)  # a batch of one hides an operand that is broadcast over it
        if previous is not None:
            fits = workload.items[previous].layer.output_shape == item.layer.input_shape
            previous = previous if fits else None
        item = replace(item, is_linked=True, previous=previous)
        scaling = partial(self._at_batch, proto, item)
        item = replace(item, states_batch=bool(self._fixed_batch), scaling=scaling)
        draft.add_to(workload, item, workload.at())

    def _has_shapes(self, proto: onnx.NodeProto, batch: int) -> bool:
        return None not in map(self._tensors(batch).shape, proto.input)

    def _read(self, proto: onnx.NodeProto, batch: int) -> tuple[LayerDraft, SourceLayer]:
        with _well_formed("is malformed"):
            tensors = self._tensors(batch)
            draft = draft_of(OnnxNode(proto, tensors))
            item = draft.item(self._workload, str(proto.name))
            inferred = tensors.shape(proto.output[0])
        if inferred and math.prod(inferred) != math.prod(ours := item.layer.output_shape):
            raise Unsupported(f"its output is {inferred} to ONNX, but {ours} to Layermark")
        return draft, item

    def _at_batch(self, proto: onnx.NodeProto, item: SourceLayer, batch: int) -> Layer:
        layer, own = item.layer, self._fixed_batch or 1
        if self._fixed_batch and layer.n % own == 0:
            return layer.with_batch(layer.n // own * batch)
        if not self._fixed_batch:
            try:
                layer = self._read(proto, batch)[1].layer
            except (BadInput, Unsupported) as error:
                raise BadInput(f"{shorten(item.name)} cannot be timed: {error}") from None
        if batch != own and layer == item.layer:
            warn(f"{shorten(item.name)} does not follow the batch size", self._workload.at())
        return layer


@contextmanager
def _well_formed(problem: str) -> Iterator[None]:
    """In place of onnx's checker, which would want the weights."""
    try:
        yield
    except (DecodeError, onnx.checker.ValidationError, RuntimeError, *MALFORMED) as error:
        raise BadInput(f"{problem}: {shorten(str(error))}") from None


def _inputs(graph: onnx.GraphProto) -> list[list[int | str]]:
    """Data first: a model may take its weights as inputs too."""
    weights = {tensor.name for tensor in graph.initializer}
    data = {name for node in graph.node for name in node.input[:1]}
    inputs = sorted(graph.input, key=lambda tensor: tensor.name not in data)
    return [size_names(tensor) for tensor in inputs if tensor.name not in weights]


def _batch_names(
    inputs: list[list[int | str]], dims: Mapping[str, int], workload: Workload
) -> list[str]:
    """Those that the matrix's batch sizes fill. Every other name needs a size in `dims`."""
    names = list(dict.fromkeys(s for sizes in inputs for s in sizes if isinstance(s, str)))
    workload.dimensions = names
    for name in (name for name in dims if name not in names):
        warn(f"its inputs have no dimension {shorten(name)}", workload.at())
    leading = [sizes[0] for sizes in inputs if sizes and isinstance(sizes[0], str)]
    unnamed = [name for name in leading if name.endswith(".0")]
    batch = [name for name in names if "batch" in name] or unnamed or leading[:1]
    if missing := [name for name in names if name not in dims and name not in batch]:
        flags = " ".join(f"--dim {quote(name)}=SIZE" for name in missing)
        entry = ", ".join(f"{name}: SIZE" for name in missing)
        raise BadInput(f"needs the size of {', '.join(missing)}: add {flags}, or dims: {{{entry}}}")
    return [name for name in batch if name not in dims]
