"""Eltwise: one elementwise kernel, however many tensors it reads or writes."""

from collections.abc import Sequence
from functools import partial

from layermark.backends.cudnn_graph._bench import GraphBench
from layermark.backends.cudnn_graph._elementwise import rows
from layermark.backends.cudnn_graph._graph import Formulation, Graph, GraphOperation, Operand, op
from layermark.backends.kernel import Candidate
from layermark.core.axes import Mode
from layermark.layers.eltwise import Eltwise

_METHODS = {"sum": "add", "prod": "mul", "max": "max"}


def candidates(layer: Eltwise, bench: GraphBench) -> Sequence[Candidate]:
    return bench.candidates(forms(layer, bench.mode))


def forms(layer: Eltwise, mode: Mode) -> list[Formulation]:
    view = partial(rows, shape=layer.input_shape)
    operands, dy = list(map(view, layer.operands)), view("dy")
    y = _running(_METHODS[layer.eltwise_mode], *operands)[-1]
    if not mode.is_backward:
        return [Formulation(y.into(view("y")))]
    if layer.eltwise_mode == "sum":
        gradients = [op("identity", dy) for _ in operands]
    elif layer.eltwise_mode == "max":
        gradients = [op("mul", dy, op("cmp_eq", x, y)) for x in operands]
    else:  # dy and the factors before each one, times those after it
        *inner, last = _running("mul", dy, *operands[:-1])
        before: list[Operand] = [dy, *inner]
        after: list[Operand] = [*_running("mul", *operands[:0:-1])[::-1], operands[-1]]
        gradients = [*(op("mul", *pair) for pair in zip(before, after, strict=True)), last]
    results = [(view(f"d{name}"),) for name in layer.operands]
    return [Formulation(Graph(dict(zip(gradients, results, strict=True))))]


def _running(method: str, first: Operand, *others: Operand) -> list[GraphOperation]:
    """The results of the first two operands, of the first three, and so on."""
    results: list[GraphOperation] = []
    for other in others:
        results.append(op(method, results[-1] if results else first, other))
    return results
