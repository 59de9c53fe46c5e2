"""Transpose: one call, between y and a view of x with permuted strides."""

from layermark.backends.kernel import Kernel
from layermark.backends.miopen._bench import MiopenBench
from layermark.layers._copies import row_major_strides
from layermark.layers.transpose import Transpose


def prepare(layer: Transpose, bench: MiopenBench) -> Kernel:
    shape, permuted, _ = layer.view
    strides = (permuted, row_major_strides(shape))
    move = bench.strided_copy(shape, *(strides[::-1] if bench.mode.is_backward else strides))
    return bench.kernel("miopenTransformTensor", move)
