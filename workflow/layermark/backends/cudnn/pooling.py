"""Pooling. cuDNN takes no end padding: the size of the output says how far the windows go."""

from layermark.backends.base import Kernel
from layermark.backends.cudnn._bench import Bench
from layermark.core.errors import Unsupported
from layermark.layers.pooling import Pooling

_MODES = {
    "max": "CUDNN_POOLING_MAX",
    "avg_include_padding": "CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING",
    "avg_exclude_padding": "CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING",
}


def prepare(layer: Pooling, bench: Bench) -> Kernel:
    if layer.overhangs:
        raise Unsupported("cuDNN cannot count the padding yet leave out the overhang of ceil")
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
