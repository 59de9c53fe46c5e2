"""An ONNX model. Only the shapes of its weights are used, so their files need not be there."""

import logging
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from shlex import quote

import onnx
from google.protobuf.message import DecodeError

from layermark.core.axes import Mode
from layermark.core.errors import BadInput, Place, Unsupported, reported_at, warn
from layermark.core.layer import Layer
from layermark.core.tensors import Arrays
from layermark.core.values import shorten
from layermark.runtimes import OnnxModel
from layermark.runtimes.onnx_runtime import (
    data_inputs,
    given_inputs,
    node_name,
    parse_graph,
    size_names,
)
from layermark.workloads.readers.draft import LayerDraft
from layermark.workloads.readers.model_layers import ModelLayers, with_other_batch
from layermark.workloads.readers.onnx_contrib import rewritten
from layermark.workloads.readers.onnx_fusion import fused_steps
from layermark.workloads.readers.onnx_nodes import KINDS, draft_of
from layermark.workloads.readers.onnx_nodes.node import MALFORMED, OnnxNode, Step
from layermark.workloads.readers.onnx_observed import observed_types
from layermark.workloads.readers.onnx_quantisation import folded
from layermark.workloads.readers.onnx_shapes import Tensors
from layermark.workloads.source_layer import Node, SourceLayer
from layermark.workloads.workload import Workload


def read_model(
    content: bytes, workload: Workload, dims: Mapping[str, int], inputs: Path | None = None
) -> None:
    with _as_a_whole(workload):
        graph = parse_graph(content)
        workload.refuse_too_many(len(graph.graph.node))
    given = given_inputs(inputs, graph)
    with reported_at(Place(str(inputs))):
        dims = _with_sizes_of(given, graph, dims)
    with _as_a_whole(workload):
        reader = _Reader(graph, dims, inputs, workload)
    if reader.was_run:
        _say_that_it_was_run([t.name for t in data_inputs(graph) if t.name not in given], workload)
    workload.parameters = sum(
        math.prod(tensor.dims)
        for tensor in graph.graph.initializer
        if tensor.dims and tensor.data_type not in (onnx.TensorProto.INT64, onnx.TensorProto.BOOL)
    )
    layers = ModelLayers(workload)
    for step in reader.steps:
        origins = [(graph.graph.node[at], at) for at in sorted(step.origins)]
        nodes = [Node(node_name(node, at), str(node.op_type)) for node, at in origins]
        proto, operator = step.proto, str(step.proto.op_type)
        kind = KINDS.get(operator, "")
        with layers.reading(operator, nodes, proto.input, proto.output, kind) as add:
            add(*reader.layer_of(step))


class _Reader:
    def __init__(
        self,
        graph: onnx.ModelProto,
        dims: Mapping[str, int],
        inputs: Path | None,
        workload: Workload,
    ) -> None:
        shapes = _input_shapes(graph)
        batch_names = _batch_names(shapes, dims, workload)
        leading = (dims.get(s[0], 1) if isinstance(s[0], str) else s[0] for s in shapes if s)
        self._fixed_batch = None if batch_names else next(leading, 1) or 1
        self._model = workload.model = OnnxModel(Path(workload.origin), dims, batch_names, inputs)
        self._graph, self._workload, self.was_run = graph, workload, False
        self._tensors = cache(self._tensors_at)
        tensors = self._tensors(1)  # a fault here is the whole model's
        steps = [Step(proto, frozenset([origin])) for proto, origin in tensors.nodes]
        self.steps = fused_steps(folded(steps, tensors), tensors)

    def _tensors_at(self, batch: int) -> Tensors:
        model, graph = self._model, self._graph
        infer = partial(Tensors, graph, model.sizes(batch), model.path.parent, rewritten)
        tensors = infer({})
        if tensors.first_unknown:
            try:
                tensors, self.was_run = infer(observed_types(model, graph, tensors, batch)), True
            except Unsupported as remedy:
                tensors.remedy = str(remedy)
        return tensors

    def layer_of(self, step: Step) -> tuple[LayerDraft, SourceLayer]:
        draft, item = self._read(step.proto, 1)
        if self._fixed_batch:
            scaling = partial(with_other_batch, item, self._fixed_batch, self._workload)
        else:
            scaling = partial(self._at_batch, step.proto, item)
        item = replace(item, states_batch=bool(self._fixed_batch), scaling=scaling)
        return replace(draft, left_out=[*draft.left_out, *step.left_out]), item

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
        try:
            layer = self._read(proto, batch)[1].layer
        except (BadInput, Unsupported) as error:
            raise BadInput(f"{shorten(item.name)} cannot be timed: {error}") from None
        # A product that a fixed Reshape has cut off from the batch is a mistake of the export.
        if batch != 1 and layer == item.layer and Mode.BACKWARD_WEIGHTS in layer.modes:
            warn(f"{shorten(item.name)} does not follow the batch size", self._workload.at())
        return layer


@contextmanager
def _as_a_whole(workload: Workload) -> Iterator[None]:
    with reported_at(workload.at()), _well_formed("is not an ONNX model, or is cut short"):
        yield


@contextmanager
def _well_formed(problem: str) -> Iterator[None]:
    """In place of onnx's checker, which would want the weights."""
    try:
        yield
    except (DecodeError, onnx.checker.ValidationError, RuntimeError, *MALFORMED) as error:
        raise BadInput(f"{problem}: {shorten(str(error))}") from None


def _say_that_it_was_run(made_up: list[str], workload: Workload) -> None:
    note = "some shapes cannot be inferred, and come from one run in ONNX Runtime"
    if made_up:
        advice = "If they depend on the data, give real values with --inputs FILE.npz"
        warn(f"{note}, with made-up values for {', '.join(made_up)}. {advice}", workload.at())
    else:
        logging.getLogger("layermark").info("%s: %s", workload.origin, note)


def _with_sizes_of(
    given: Arrays, graph: onnx.ModelProto, dims: Mapping[str, int]
) -> dict[str, int]:
    """The user's arrays size the symbolic dimensions of their inputs."""
    sizes = dict(dims)
    for tensor in (each for each in data_inputs(graph) if each.name in given):
        shape, names = given[tensor.name].shape, size_names(tensor)
        for name, size in zip(names, shape, strict=False):
            if isinstance(name, str):
                sizes.setdefault(name, size)
        if shape != tuple(sizes.get(n) if isinstance(n, str) else n for n in names):
            wanted = ", ".join(f"{n}={sizes[n]}" if n in sizes else str(n) for n in names)
            raise BadInput(f"{tensor.name} is {list(shape)}, but the model takes [{wanted}]")
    return sizes


def _input_shapes(graph: onnx.ModelProto) -> list[list[int | str]]:
    """Data first: a model may take its weights as inputs too."""
    data = {name for node in graph.graph.node for name in node.input[:1]}
    data |= {name for node in graph.graph.node if node.op_type == "Gather" for name in node.input}
    inputs = sorted(data_inputs(graph), key=lambda tensor: tensor.name not in data)
    return list(map(size_names, inputs))


def _batch_names(
    inputs: list[list[int | str]], dims: Mapping[str, int], workload: Workload
) -> tuple[str, ...]:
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
    return tuple(name for name in batch if name not in dims)
