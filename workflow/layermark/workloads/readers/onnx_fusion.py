"""Layers that exporters write as several nodes, each put back into one."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain

import onnx
from onnx import helper

from layermark.core.errors import BadInput, Unsupported
from layermark.workloads.readers.onnx_attention import attentions
from layermark.workloads.readers.onnx_formulas import Fused, Match, OnnxGraph
from layermark.workloads.readers.onnx_nodes import draft_of
from layermark.workloads.readers.onnx_nodes.node import MALFORMED, OnnxNode
from layermark.workloads.readers.onnx_nodes.products import is_bias
from layermark.workloads.readers.onnx_shapes import Tensors

Fusion = Callable[[OnnxGraph, Match], onnx.NodeProto | None]


def fused_nodes(proto: onnx.GraphProto, tensors: Tensors) -> list[onnx.NodeProto]:
    graph, nodes = OnnxGraph(proto, tensors), dict(enumerate(proto.node))
    for last in reversed(range(len(nodes))):  # so that the longest formula wins
        end = graph.nodes[last].proto
        # What cannot be read as one layer is read node by node.
        with suppress(BadInput, Unsupported, *MALFORMED):
            found = chain(_formulas(graph, last), attentions(graph, last)) if last in nodes else ()
            for parts, fused in found:
                if parts <= nodes.keys() and graph.is_closed(parts, last):
                    fused.output[:], fused.name = end.output, fused.name or end.name
                    draft_of(OnnxNode(fused, tensors))
                    for at in parts:
                        del nodes[at]
                    nodes[last] = fused
                    break
    return [nodes[at] for at in sorted(nodes)]


def _formulas(graph: OnnxGraph, last: int) -> Iterator[Fused]:
    if graph.nodes[last].operator in ("Add", "Mul", "Div"):
        for formula, fuse in _FORMULAS.items():
            for match in graph.matches(formula, last):
                if fused := fuse(graph, match):
                    yield Fused(match.nodes, fused)


def _activation(operator: str, _: OnnxGraph, match: Match, approximate: str = "") -> onnx.NodeProto:
    return helper.make_node(operator, [match.names["x"]], [], approximate=approximate or None)


def _norm(operator: str, graph: OnnxGraph, match: Match) -> onnx.NodeProto | None:
    inputs = [match.names[role] for role in ("x", "scale", "shift") if role in match.names]
    means = [graph.nodes[at] for at in match.nodes if graph.nodes[at].operator == "ReduceMean"]
    rank, epsilon = len(means[0].shape(0)), graph.number(match.names["epsilon"])
    axes = [sorted(axis % rank for axis in mean.integers("axes", 1)) for mean in means]
    first = rank - len(axes[0])
    if (
        epsilon is None
        or not axes[0]
        or any(each != list(range(first, rank)) for each in axes)
        or not all(mean.get("keepdims", 1) for mean in means)
        or means[0].tensors.computed.intersection(inputs[1:])
    ):
        return None
    return helper.make_node(operator, inputs, [], axis=first, epsilon=epsilon)


def _biased(graph: OnnxGraph, match: Match) -> onnx.NodeProto | None:
    node, bias = graph.nodes[min(match.nodes)], match.names["bias"]
    draft, shape = draft_of(node), node.tensors.shape(bias)
    image_rank = len(node.shape(0)) - 2 if draft.kind == "convolution" else 0
    if (
        draft.kind == "matmul"
        or node.has_input(2)
        or bias not in node.tensors.constants
        or not is_bias(shape or (), draft.keys["num_output"], image_rank)
    ):
        return None
    fused = helper.make_node(node.operator, [*node.proto.input[:2], bias], [], node.proto.name)
    fused.attribute.extend(each for each in node.proto.attribute if each.name != "beta")
    return fused


def _normalised(x: str, *affine: str) -> list[str]:
    squares = (f"Pow({x}, 2)", f"{x} * {x}")
    roots = [f"Inverse(Sqrt(ReduceMean({square}) + epsilon))" for square in squares]
    return [f"{x} * {root}{tail}" for tail in affine for root in roots]


_CUBICS = (
    "0.797885 * (x + 0.044715 * Pow(x, 3))",
    "0.797885 * (x + 0.044715 * x * x * x)",
    "0.797885 * x * (1 + 0.044715 * x * x)",
)
_FORMULAS: dict[str, Fusion] = {
    "x * Sigmoid(x)": partial(_activation, "Swish"),
    "0.5 * x * (1 + Erf(0.707107 * x))": partial(_activation, "Gelu"),
    **dict.fromkeys(
        (f"0.5 * x * (1 + Tanh({cubic}))" for cubic in _CUBICS),
        partial(_activation, "Gelu", approximate="tanh"),
    ),
    **dict.fromkeys(
        _normalised("Sub(x, ReduceMean(x))", " * scale + shift", " * scale", ""),
        partial(_norm, "LayerNormalization"),
    ),
    **dict.fromkeys(_normalised("x", " * scale", ""), partial(_norm, "RMSNormalization")),
    **dict.fromkeys(
        (f"{name}(x, w) + bias" for name in ("Conv", "ConvTranspose", "Gemm", "MatMul")), _biased
    ),
}
