"""Convolution, alone or fused with its bias and activation."""

from collections.abc import Sequence

from layermark.backends.cudnn_graph._bench import GraphBench
from layermark.backends.cudnn_graph._bias import add_bias, bias_gradient, bias_in_place
from layermark.backends.cudnn_graph._graph import Formulation, Graph, Member, View, op
from layermark.backends.kernel import Candidate
from layermark.core.axes import Layout, Mode
from layermark.layers.convolution import Convolution

_RELU = op("relu")
_ACTIVATIONS = {"relu": _RELU, "relu6": op("relu", upper_clip=6.0)}


def candidates(layer: Convolution, bench: GraphBench) -> Sequence[Candidate]:
    return bench.candidates(forms(layer, bench.mode, bench.layout))


def forms(layer: Convolution, mode: Mode, layout: Layout) -> list[Formulation]:
    product = _product(layer, mode, layout)
    if layer.bias and mode is Mode.BACKWARD_WEIGHTS:
        return [
            Formulation(product, "{}+db", bias_gradient(View.of("dy", layer.output_shape, layout)))
        ]
    if mode.is_backward:
        return [Formulation(product)]
    (y,) = product.results
    biased = product.followed_by(add_bias(y)) if layer.bias else product
    if layer.fuse == "none":
        # A bias in the graph rules out some engines, and in a transposed convolution often all.
        apart = [Formulation(product, "{}+bias", bias_in_place(y))] if layer.bias else []
        return [Formulation(biased), *apart]
    activation = _ACTIVATIONS[layer.fuse]
    if layer.is_transposed:
        return [Formulation(biased.followed_by(activation))]
    # The precompiled engines know only the whole pattern, with a bias.
    whole = Formulation(
        product.followed_by(add_bias(y, "b" if layer.bias else "zeros"), activation)
    )
    if layer.fuse == "relu":
        return [whole]
    # Few of them can clip. A spare ReLU hides the pattern, and so reaches the generated ones.
    return [whole, Formulation(biased.followed_by(_RELU, activation), "generated:{}")]


def _product(layer: Convolution, mode: Mode, layout: Layout) -> Graph:
    weights = View.of("dw" if mode is Mode.BACKWARD_WEIGHTS else "w", layer.weights_shape, layout)
    upper = View.of("dx" if mode is Mode.BACKWARD_DATA else "x", layer.input_shape, layout)
    lower = View.of("dy" if mode.is_backward else "y", layer.output_shape, layout)
    # A transposed convolution is the data gradient of a plain one that runs the other way.
    x, y = (lower, upper) if layer.is_transposed else (upper, lower)
    math = "CONVOLUTION" if layer.conv_mode == "convolution" else "CROSS_CORRELATION"
    window = {
        "pre_padding": [axis.pad for axis in layer.axes],
        "post_padding": [axis.pad_end for axis in layer.axes],
        "stride": [axis.stride for axis in layer.axes],
        "dilation": [axis.dilation for axis in layer.axes],
        "convolution_mode": Member("convolution_mode", math),
    }
    # cuDNN infers the groups from the channels of x and of the weights.
    if mode is Mode.BACKWARD_WEIGHTS:
        return op("conv_wgrad", x, y, **window).into(weights)
    if mode.is_backward != layer.is_transposed:
        return op("conv_dgrad", y, weights, **window).into(x)
    return op("conv_fprop", x, weights, **window).into(y)
