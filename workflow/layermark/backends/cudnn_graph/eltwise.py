"""Eltwise: one elementwise kernel, however many tensors it reads or writes."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import groupby

from layermark.backends.cudnn_graph._bench import GraphBench
from layermark.backends.cudnn_graph._elementwise import rows
from layermark.backends.cudnn_graph._graph import (
    Formulation,
    Graph,
    GraphOperation,
    Operand,
    View,
    op,
)
from layermark.backends.kernel import Candidate
from layermark.core.axes import Layout, Mode
from layermark.core.errors import Unsupported
from layermark.layers.eltwise import Eltwise

_METHODS = {"sum": "add", "prod": "mul", "max": "max", "sub": "sub", "div": "div"}


def candidates(layer: Eltwise, bench: GraphBench) -> Sequence[Candidate]:
    return bench.candidates(forms(layer, bench.mode, bench.layout))


def forms(layer: Eltwise, mode: Mode, layout: Layout) -> list[Formulation]:
    if layer.broadcasts:
        if mode.is_backward:
            raise Unsupported("this backend has no gradient of a broadcast operand")
        if min(map(layer.repeats, layer.operands)) > 1:
            raise Unsupported("cuDNN broadcasts only one operand")
        x, x1, result = _as_matrices(layer, layout)
        return [Formulation(op(_METHODS[layer.eltwise_mode], x, x1).into(result))]
    view = partial(rows, shape=layer.input_shape)
    operands, dy = list(map(view, layer.operands)), view("dy")
    y = _running(_METHODS[layer.eltwise_mode], *operands)[-1]
    if not mode.is_backward:
        return [Formulation(y.into(view("y")))]
    if layer.eltwise_mode == "sum":
        gradients = [op("identity", dy) for _ in operands]
    elif layer.eltwise_mode == "sub":
        gradients = [op("identity", dy), op("neg", dy)]
    elif layer.eltwise_mode == "div":
        gradients = [
            op("div", dy, operands[1]),
            op("neg", op("div", op("mul", dy, y), operands[1])),
        ]
    elif layer.eltwise_mode == "max":
        gradients = [op("mul", dy, op("cmp_eq", x, y)) for x in operands]
    else:  # dy and the factors before each one, times those after it
        *inner, last = _running("mul", dy, *operands[:-1])
        before: list[Operand] = [dy, *inner]
        after: list[Operand] = [*_running("mul", *operands[:0:-1])[::-1], operands[-1]]
        gradients = [*(op("mul", *pair) for pair in zip(before, after, strict=True)), last]
    results = [(view(f"d{name}"),) for name in layer.operands]
    return [Formulation(Graph(dict(zip(gradients, results, strict=True))))]


def _as_matrices(layer: Eltwise, layout: Layout) -> list[View]:
    """x, x1 and y with three axes. Neighbours in memory that broadcast alike become one axis."""
    shapes = {"x": layer.shape_of("x"), "x1": layer.shape_of("x1"), "y": layer.output_shape}
    axes = [axis for axis in layout.order(len(shapes["y"])) if shapes["y"][axis] > 1]
    runs = [list(run) for _, run in groupby(axes, lambda a: [s[a] > 1 for s in shapes.values()])]
    if len(runs) > 3:
        raise Unsupported("this backend broadcasts over at most three groups of axes")
    runs = [[]] * (3 - len(runs)) + runs
    return [
        View.of(name, tuple(math.prod(shape[axis] for axis in run) for run in runs))
        for name, shape in shapes.items()
    ]


def _running(method: str, first: Operand, *others: Operand) -> list[GraphOperation]:
    """The results of the first two operands, of the first three, and so on."""
    results: list[GraphOperation] = []
    for other in others:
        results.append(op(method, results[-1] if results else first, other))
    return results
