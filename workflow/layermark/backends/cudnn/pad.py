"""Pad with a constant: one call fills the output, and another copies x into it."""

import ctypes

from layermark.backends.cudnn._bench import CudnnBench
from layermark.backends.kernel import Kernel
from layermark.core.errors import Unsupported
from layermark.layers.pad import Pad


def prepare(layer: Pad, bench: CudnnBench) -> Kernel:
    if layer.pad_mode != "constant":
        raise Unsupported("cuDNN pads with a constant only")
    padded = bench.tensors["dy" if bench.mode.is_backward else "y"]
    interior = bench.region(padded, (0, 0, *layer.along_axes("pad")), layer.input_shape)
    if bench.mode.is_backward:
        return bench.kernel("cudnnTransformTensor", bench.move(interior, bench.data("dx")))
    # A float also for a tensor of halves, although the manual asks for the tensor's own type.
    value = ctypes.pointer(ctypes.c_float(layer.pad_value))
    fill = bench.bind("cudnnSetTensor", *bench.operand(padded), value)
    copy = bench.move(bench.data("x"), interior)
    return bench.kernel("cudnnSetTensor+cudnnTransformTensor", fill, copy)
