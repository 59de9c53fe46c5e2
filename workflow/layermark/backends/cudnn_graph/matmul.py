"""Matmul."""

from collections.abc import Sequence

from layermark.backends.cudnn_graph._bench import GraphBench
from layermark.backends.cudnn_graph._graph import Formulation, Graph, View, op
from layermark.backends.kernel import Candidate
from layermark.core.axes import Mode
from layermark.layers.matmul import Matmul


def candidates(layer: Matmul, bench: GraphBench) -> Sequence[Candidate]:
    return bench.candidates(forms(layer, bench.mode))


def forms(layer: Matmul, mode: Mode) -> list[Formulation]:
    return [Formulation(product(layer, mode))]


def product(layer: Matmul, mode: Mode) -> Graph:
    left, right, result = (
        View(each.name, each.batched_shape, (0, 2, 1) if each.is_transposed else (0, 1, 2))
        for each in layer.product(mode)
    )
    return op("matmul", left, right).into(result)
