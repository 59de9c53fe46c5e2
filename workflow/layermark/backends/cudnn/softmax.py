"""Softmax. An axis of the image is described as the channels."""

from functools import partial

from layermark.backends._shared.gpu_tensors import GpuTensor
from layermark.backends.cudnn._bench import CudnnBench, in_2d
from layermark.backends.kernel import Kernel
from layermark.layers.softmax import Softmax


def prepare(layer: Softmax, bench: CudnnBench) -> Kernel:
    algorithm = f"CUDNN_SOFTMAX_{layer.softmax_algo.upper()}"
    extent = f"CUDNN_SOFTMAX_MODE_{'INSTANCE' if layer.softmax_mode == 'instance' else 'CHANNEL'}"
    axis = layer.summed_axes[0]
    # Never 5-D: oneDNN's notes on its NVIDIA backend report wrong results in NDHWC.
    view = partial(GpuTensor.around, axis=axis) if axis in layer.image_axes else in_2d
    return bench.unweighted("cudnnSoftmax", algorithm, extent, backward_reads_x=False, view=view)
