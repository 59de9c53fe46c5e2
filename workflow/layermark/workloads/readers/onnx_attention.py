"""Attention where an exporter spells it out, and whether a mask makes it causal."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from onnx import helper

from layermark.workloads.readers.onnx_formulas import Fused, OnnxGraph
from layermark.workloads.readers.onnx_nodes.products import SPELLED_OUT
from layermark.workloads.readers.onnx_shapes import Tensors

_MOST_STEPS = 6  # between two of its products and its softmax
_HIDING = -1e3  # an addend below this leaves a score no share


class _Mask(NamedTuple):
    tensor: str
    is_inverted: bool = False  # true marks what is hidden


class _Trail(NamedTuple):
    """A way back from a tensor to an earlier one, over what belongs to attention."""

    tensor: str
    nodes: tuple[int, ...] = ()
    masks: tuple[_Mask, ...] = ()


def attentions(graph: OnnxGraph, last: int) -> Iterator[Fused]:
    """Those that end in this node."""
    end, inputs = graph.nodes[last], graph.inputs(last)
    if end.operator == "Attention" and end.has_input(3) and not end.get("is_causal"):
        is_causal, rest = _causality(end.tensors, _Mask(inputs[3]))
        fused = helper.make_node(
            "Attention", [*inputs[:3], rest, *inputs[4:]], [], is_causal=is_causal
        )
        fused.attribute.extend(each for each in end.proto.attribute if each.name != "is_causal")
        yield Fused({last}, fused)
    if end.operator != "MatMul":
        return
    for shares, softmax in _back_to("Softmax", graph, _Trail(inputs[0])):
        node = graph.nodes[softmax]
        is_by_row = node.get("axis", 1 if node.opset < 13 else -1) in (-1, len(node.shape(0)) - 1)
        if shares.masks or not is_by_row:
            continue
        for scores, product in _back_to("MatMul", graph, _Trail(graph.inputs(softmax)[0])):
            if graph.nodes[product].output_shapes != [end.shape(0)]:
                continue
            q, k = (_unscaled(graph, name) for name in graph.inputs(product))
            nodes = {last, softmax, product, *shares.nodes, *scores.nodes, *q.nodes, *k.nodes}
            is_causal, rest = _causality(end.tensors, *scores.masks)
            keys, swap = graph.untransposed(k.tensor)
            operands = [q.tensor, keys, inputs[1], rest]
            fused = helper.make_node(
                SPELLED_OUT, operands, [], is_causal=is_causal, transB=len(swap)
            )
            yield Fused(nodes | swap, fused)


def _back_to(operator: str, graph: OnnxGraph, trail: _Trail) -> Iterator[tuple[_Trail, int]]:
    """Each way to a node of this operator, and its position."""
    if (at := graph.writers.get(trail.tensor)) is None or len(trail.nodes) > _MOST_STEPS:
        return
    if graph.nodes[at].operator == operator:
        yield trail, at
    for step in _steps(graph, at):
        longer = _Trail(step.tensor, trail.nodes + step.nodes, trail.masks + step.masks)
        yield from _back_to(operator, graph, longer)


def _steps(graph: OnnxGraph, at: int) -> Iterator[_Trail]:
    match graph.nodes[at].operator, graph.inputs(at):
        case "Cast" | "Identity", [x]:
            yield _Trail(x, (at,))
        case "Mul" | "Div", _ if unscaled := _scaled(graph, at):
            yield _Trail(unscaled, (at,))
        case "Add", [left, right]:
            yield _Trail(left, (at,), (_Mask(right),))
            yield _Trail(right, (at,), (_Mask(left),))
        case "Where", [condition, left, right]:
            test = graph.writers.get(condition)
            if test is not None and graph.nodes[test].operator == "IsNaN":  # of a row all masked
                yield _Trail(right, (at, test))
            elif graph.number(left) is not None:
                yield _Trail(right, (at,), (_Mask(condition, is_inverted=True),))
            elif graph.number(right) is not None:
                yield _Trail(left, (at,), (_Mask(condition),))


def _scaled(graph: OnnxGraph, at: int) -> str | None:
    """The tensor that this node multiplies by one number, if that is what it does."""
    match graph.nodes[at].operator, graph.inputs(at):
        case "Mul" | "Div", [x, factor] if graph.number(factor):
            return x
        case "Mul", [factor, x] if graph.number(factor):
            return x
    return None


def _unscaled(graph: OnnxGraph, tensor: str) -> _Trail:
    at = graph.writers.get(tensor)
    x = None if at is None or len(graph.readers[tensor]) > 1 else _scaled(graph, at)
    return _Trail(x, (at,)) if x and at is not None else _Trail(tensor)


def _causality(tensors: Tensors, *masks: _Mask) -> tuple[int, str]:
    """Whether they hide just the later keys, and the name of one that may do more than that."""
    seen, others = np.ones((1, 1), bool), []
    for name, is_inverted in masks:
        value = tensors.mask(name)
        if value is not None and value.dtype != bool:
            addend, value = value, value > _HIDING
            others += [name] * bool(addend[value].any())
        if value is not None:
            seen = seen & (value != is_inverted)
        if value is None or name in tensors.computed:
            others.append(name)
    is_causal = not seen.all() and bool((seen == np.tri(*seen.shape[-2:], dtype=bool)).all())
    if not is_causal and not seen.all():
        others.append(masks[0].tensor)
    return int(is_causal), others[0] if others else ""
