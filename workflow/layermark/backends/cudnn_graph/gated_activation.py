"""Gated activation: one elementwise kernel."""

from collections.abc import Sequence

from layermark.backends.cudnn_graph._bench import GraphBench
from layermark.backends.cudnn_graph._elementwise import rows
from layermark.backends.cudnn_graph._graph import Formulation, Graph, op
from layermark.backends.cudnn_graph.activation import check_accuracy, native_passes
from layermark.backends.kernel import Candidate
from layermark.core.axes import Mode
from layermark.layers.gated_activation import GatedActivation


def candidates(layer: GatedActivation, bench: GraphBench) -> Sequence[Candidate]:
    check_accuracy(layer.gate, bench)
    return bench.candidates(forms(layer, bench.mode))


def forms(layer: GatedActivation, mode: Mode) -> list[Formulation]:
    names = ("x", "up", "y", "dy", "dx", "dup")
    x, up, y, dy, dx, dup = (rows(name, layer.input_shape) for name in names)
    passes = native_passes(layer.gate, x, op("mul", dy, up))
    assert passes
    gate, gradient = passes
    if not mode.is_backward:
        return [Formulation(op("mul", gate, up).into(y))]
    return [Formulation(Graph({gradient: (dx,), op("mul", gate, dy): (dup,)}))]
