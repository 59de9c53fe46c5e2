"""Transpose: one call, between y and a view of x with permuted strides."""

from layermark.backends.cudnn._bench import CudnnBench
from layermark.backends.kernel import Kernel
from layermark.layers.transpose import Transpose


def prepare(layer: Transpose, bench: CudnnBench) -> Kernel:
    if bench.mode.is_backward:
        move = bench.move(bench.data("dy"), bench.strided(bench.tensors["dx"], *layer.view))
    else:
        move = bench.move(bench.strided(bench.tensors["x"], *layer.view), bench.data("y"))
    return bench.kernel("cudnnTransformTensor", move)
