"""Cast between floating-point types: the identity, from a tensor of one type to another."""

from collections.abc import Sequence

from layermark.backends.cudnn_graph._bench import GraphBench
from layermark.backends.cudnn_graph._elementwise import rows
from layermark.backends.cudnn_graph._graph import Formulation, op
from layermark.backends.kernel import Candidate
from layermark.core.axes import Mode
from layermark.core.errors import Unsupported
from layermark.layers.cast import Cast


def candidates(layer: Cast, bench: GraphBench) -> Sequence[Candidate]:
    if layer.has_integers:
        raise Unsupported("this backend casts only between floating-point types")
    return bench.candidates(forms(layer, bench.mode))


def forms(layer: Cast, mode: Mode) -> list[Formulation]:
    source, target = (
        rows(name, spec.shape)._replace(format=spec.format)
        for name, spec in (layer.inputs(mode) | layer.outputs(mode)).items()
    )
    return [Formulation(op("identity", source).into(target))]
