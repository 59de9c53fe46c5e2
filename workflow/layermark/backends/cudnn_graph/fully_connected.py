"""Fully connected: as a matrix product, and as a convolution, which alone is sure to have f32."""

from collections.abc import Sequence

from layermark.backends.cudnn_graph import convolution, matmul
from layermark.backends.cudnn_graph._bench import GraphBench
from layermark.backends.cudnn_graph._bias import add_bias
from layermark.backends.cudnn_graph._graph import Formulation
from layermark.backends.kernel import Candidate
from layermark.core.axes import Layout, Mode
from layermark.core.errors import Unsupported
from layermark.core.values import spell
from layermark.layers.convolution import Convolution
from layermark.layers.fully_connected import FullyConnected


def candidates(layer: FullyConnected, bench: GraphBench) -> Sequence[Candidate]:
    if layer.weights != "same" and not bench.tensors["x"].is_in(Layout.NCHW):
        raise Unsupported("the groups of weight-only formats follow an image in nchw")
    return bench.candidates(forms(layer, bench.mode))


def forms(layer: FullyConnected, mode: Mode) -> list[Formulation]:
    """Images and weights are flattened alike, so the case's layout does not matter."""
    product = matmul.product(layer.as_matmul, mode)
    if layer.bias and not mode.is_backward:
        product = product.followed_by(add_bias(product.results[0]))
    if layer.weights != "same":
        return [Formulation(product, "matmul:{}")]
    keys = {"n": layer.n, "c": layer.features, "num_output": layer.num_output, "bias": layer.bias}
    keys |= {"h": 1, "w": 1, "kernel_size": 1}
    pointwise = Convolution.from_keys({key: spell(value) for key, value in keys.items()})
    plain, *others = convolution.forms(pointwise, mode, Layout.NHWC)
    return [Formulation(product, f"matmul:{plain.name}", plain.sequel), plain, *others]
