"""Matmul."""

from collections.abc import Sequence
from dataclasses import replace

from layermark.backends.cudnn_graph._bench import GraphBench
from layermark.backends.cudnn_graph._graph import Formulation, Graph, View, op
from layermark.backends.kernel import Candidate
from layermark.core.axes import Mode
from layermark.core.errors import Unsupported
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
    if layer.weights == "same":
        return op("matmul", left, right).into(result)
    if layer.group_size:
        raise Unsupported(f"cuDNN's {layer.weights} weights have one scale for each output")
    # The fused kernel converts each tile of weights as it loads it, and scales the sums.
    given = layer.inputs(mode)
    widened = replace(op("identity", right.holding(given["w"].format)), result=right)
    scales = View.of("w_scale", (result.shape[0], 1, layer.num_output))
    scaled = op("mul", scales.holding(given["w_scale"].format))
    return op("matmul", left, widened).into(result).followed_by(scaled)
