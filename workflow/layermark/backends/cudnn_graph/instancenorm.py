"""Instance normalisation."""

from collections.abc import Sequence

from layermark.backends.cudnn_graph._bench import GraphBench
from layermark.backends.cudnn_graph._graph import Formulation
from layermark.backends.cudnn_graph._normalised import normalisation
from layermark.backends.kernel import Candidate
from layermark.core.axes import Layout, Mode
from layermark.layers.instancenorm import InstanceNorm


def candidates(layer: InstanceNorm, bench: GraphBench) -> Sequence[Candidate]:
    return bench.candidates(forms(layer, bench.mode, bench.layout))


def forms(layer: InstanceNorm, mode: Mode, layout: Layout) -> list[Formulation]:
    shapes = layer.input_shape, layer.parameters_shape, (layer.n, layer.c, *layer.unit_image)
    return [normalisation("instancenorm", layer, mode, shapes, layout)]
