"""Layers that exporters write as several nodes, each put back into one."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain

import onnx
from onnx import helper

from layermark.core.errors import BadInput, Unsupported
from layermark.workloads.readers.onnx_attention import attentions
from layermark.workloads.readers.onnx_formulas import Fused, Match, OnnxGraph
from layermark.workloads.readers.onnx_nodes import draft_of
from layermark.workloads.readers.onnx_nodes.node import MALFORMED, OnnxNode, Step
from layermark.workloads.readers.onnx_nodes.products import is_bias
from layermark.workloads.readers.onnx_shapes import Tensors

Fusion = Callable[[OnnxGraph, Match], onnx.NodeProto | None]


def fused_steps(steps: Sequence[Step], tensors: Tensors) -> list[Step]:
    graph, kept = OnnxGraph([step.proto for step in steps], tensors), dict(enumerate(steps))
    for last in reversed(range(len(steps))):  # so that the longest formula wins
        end = graph.nodes[last].proto
        is_open = last in kept and not tensors.constants.issuperset(end.output)
        finders = (_formulas, attentions, _transposed_products) if is_open else ()
        # What cannot be read as one layer is read node by node.
        with suppress(BadInput, Unsupported, *MALFORMED):
            for parts, fused in chain.from_iterable(find(graph, last) for find in finders):
                if parts <= kept.keys() and graph.is_closed(parts, last):
                    fused.output[:], fused.name = end.output, fused.name or end.name
                    draft_of(OnnxNode(fused, tensors))
                    taken = [kept.pop(at) for at in sorted(parts)]
                    origins = frozenset(at for step in taken for at in step.origins)
                    kept[last] = Step(fused, origins, sum((step.left_out for step in taken), ()))
                    break
    return [kept[at] for at in sorted(kept)]


def _transposed_products(graph: OnnxGraph, last: int) -> Iterator[Fused]:
    if graph.nodes[last].operator == "MatMul":
        (left, swaps_left), (right, swaps_right) = map(graph.untransposed, graph.inputs(last))
        if swaps_left or swaps_right:
            switches = {"transA": len(swaps_left), "transB": len(swaps_right)}
            fused = helper.make_node("MatMul", [left, right], [], **switches)  # type: ignore[arg-type]
            yield Fused({last, *swaps_left, *swaps_right}, fused)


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


def _dequantised(graph: OnnxGraph, match: Match) -> onnx.NodeProto | None:
    """The sums of an integer product, cast and then scaled."""
    x, scale, cast = match.names["x"], match.names["scale"], graph.nodes[min(match.nodes)]
    is_scale = math.prod(cast.tensors.shape(scale) or ()) <= cast.shape(0)[-1]
    if cast.dtype(x) != "int32" or not is_scale:
        return None
    return helper.make_node("DequantizeLinear", [x, scale], [])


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
    "Cast(x) * scale": _dequantised,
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
