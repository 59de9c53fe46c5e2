"""Pooling. cuDNN takes no end padding: the size of the output says how far the windows go."""

from layermark.backends.cudnn._bench import CudnnBench
from layermark.backends.kernel import Kernel
from layermark.core.errors import Unsupported
from layermark.layers.pooling import Pooling

_MODES = {
    "max": "CUDNN_POOLING_MAX",
    "avg_include_padding": "CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING",
    "avg_exclude_padding": "CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING",
}


def prepare(layer: Pooling, bench: CudnnBench) -> Kernel:
    if layer.pool_mode not in _MODES:
        raise Unsupported(f"cuDNN's pooling has no {layer.pool_mode}")
    if layer.pool_mode == "avg_include_padding" and not _counts_the_same_padding(layer):
        raise Unsupported("cuDNN pads both ends alike, and would divide by another count")
    if layer.has_empty_window:
        raise Unsupported("cuDNN does not define a window that lies wholly in the padding")
    axes, descriptor = layer.axes, bench.descriptor("Pooling")
    bench.cudnn(
        "cudnnSetPoolingNdDescriptor",
        *(descriptor, _MODES[layer.pool_mode], "CUDNN_PROPAGATE_NAN", len(axes)),
        [axis.kernel for axis in axes],
        [axis.pad for axis in axes],
        [axis.stride for axis in axes],
    )
    return bench.unweighted("cudnnPooling", descriptor)


def _counts_the_same_padding(layer: Pooling) -> bool:
    """cuDNN counts as much padding at the end as at the start, and nothing beyond it."""
    for axis, pad_end in zip(layer.axes, layer.along_axes("pad_end"), strict=True):
        reach = axis.last_start + axis.kernel - axis.size
        if min(reach, axis.pad) != min(reach, pad_end):
            return False
    return True
