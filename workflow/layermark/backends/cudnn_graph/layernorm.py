"""Layer normalisation and RMS normalisation."""

from collections.abc import Sequence

from layermark.backends.cudnn_graph._bench import GraphBench
from layermark.backends.cudnn_graph._graph import Formulation
from layermark.backends.cudnn_graph._normalised import normalisation
from layermark.backends.kernel import Candidate
from layermark.core.axes import Layout, Mode
from layermark.layers.layernorm import LayerNorm


def candidates(layer: LayerNorm, bench: GraphBench) -> Sequence[Candidate]:
    return bench.candidates(forms(layer, bench.mode))


def forms(layer: LayerNorm, mode: Mode) -> list[Formulation]:
    """Images and parameters are flattened alike, so the case's layout does not matter."""
    size = layer.population
    shapes = (layer.n, size, 1, 1), (1, size, 1, 1), (layer.n, 1, 1, 1)
    method = "layernorm" if layer.is_centred else "rmsnorm"
    return [normalisation(method, layer, mode, shapes, Layout.NHWC)]
