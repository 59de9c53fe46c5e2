"""Fully connected: a matrix product, and a call for the bias."""

from dataclasses import replace

from layermark.backends.cudnn import convolution
from layermark.backends.cudnn._bench import CudnnBench
from layermark.backends.cudnn.matmul import multiply
from layermark.backends.kernel import Candidate, Kernel
from layermark.core.axes import Layout
from layermark.core.errors import Unsupported
from layermark.layers.convolution import Convolution
from layermark.layers.fully_connected import FullyConnected


def prepare(layer: FullyConnected, bench: CudnnBench) -> Kernel | list[Candidate]:
    if bench.precision.is_quantised:
        if layer.requantize:  # which cuBLAS cannot
            return _as_convolution(layer, bench)
        if layer.bias or layer.zero_points != "none":
            raise Unsupported("cuBLAS's int8 product has no bias and no zero points")
        if layer.features % 4 or layer.num_output % 4:
            raise Unsupported("cuBLAS's int8 needs its features, in and out, in multiples of 4")
    return bench.kernel(*multiply(layer.as_matmul, bench), *bench.bias_steps())


def _as_convolution(layer: FullyConnected, bench: CudnnBench) -> list[Candidate]:
    """Of one pixel. That holds in any layout that images and weights share."""
    pixel = {"c": str(layer.features), "h": "1", "w": "1", "kernel_size": "1"}
    keys = {key: value for key, value in layer.settings().items() if key != "d"} | pixel
    twin = Convolution.from_keys(keys)
    shapes = {"x": twin.input_shape, "w": twin.weights_shape, "y": twin.output_shape}
    tensors = {
        name: replace(bench.tensors[name], shape=shape, layout=Layout.NHWC)
        for name, shape in shapes.items()
    }
    return convolution.candidates(twin, bench, tensors)
