"""Gather, where it is a slice: one call, between y and a strided view of x."""

from layermark.backends.cudnn._bench import ZERO, CudnnBench
from layermark.backends.kernel import Kernel
from layermark.core.errors import Unsupported
from layermark.layers.gather import Gather


def prepare(layer: Gather, bench: CudnnBench) -> Kernel:
    if layer.view is None or "int" in layer.data_type:
        raise Unsupported("cuDNN has no gather, and only copies a forward slice of floats")
    if not bench.mode.is_backward:
        move = bench.move(bench.strided(bench.tensors["x"], *layer.view), bench.data("y"))
        return bench.kernel("cudnnTransformTensor", move)
    fill = bench.bind("cudnnSetTensor", *bench.data("dx"), ZERO)
    move = bench.move(bench.data("dy"), bench.strided(bench.tensors["dx"], *layer.view))
    return bench.kernel("cudnnSetTensor+cudnnTransformTensor", fill, move)
