"""Pooling. MIOpen takes no end padding: the size of the output says how far the windows go."""

import math

from layermark.backends.kernel import Kernel
from layermark.backends.miopen._bench import MiopenBench
from layermark.core.axes import Mode
from layermark.core.errors import Unsupported
from layermark.devices.native import OUT
from layermark.layers.pooling import Pooling

_MODES = {
    "max": "miopenPoolingMax",
    "avg_exclude_padding": "miopenPoolingAverage",
    "avg_include_padding": "miopenPoolingAverageInclusive",
}


def prepare(layer: Pooling, bench: MiopenBench) -> Kernel:
    if layer.pool_mode not in _MODES:
        raise Unsupported(f"MIOpen's pooling has no {layer.pool_mode}")
    if layer.overhangs:
        raise Unsupported("MIOpen divides by the whole window, also where `ceil` overhangs")
    if layer.has_empty_window:
        raise Unsupported("MIOpen does not define a window that lies wholly in the padding")
    axes, descriptor = layer.axes, bench.descriptor("Pooling")
    bench.miopen(
        "miopenSetNdPoolingDescriptor",
        *(descriptor, _MODES[layer.pool_mode], len(axes)),
        [axis.kernel for axis in axes],
        [axis.pad for axis in axes],
        [axis.stride for axis in axes],
    )
    bench.miopen("miopenSetPoolingIndexType", descriptor, _index_type(layer))  # which that reset
    # MIOpen would convert NHWC inside the call, in a workspace whose size it guesses from y's.
    y, trains = bench.output(bench.in_nchw), bench.mode is not Mode.INFERENCE
    size = bench.miopen("miopenPoolingGetWorkSpaceSizeV2", descriptor, y[0], OUT) if trains else 0
    maxima = bench.scratch(size)
    extras = ((trains, *maxima), maxima[:1])
    return bench.unweighted("miopenPooling", descriptor, bench.in_nchw, *extras)


def _index_type(layer: Pooling) -> str:
    """For a maximum's place: in its window or, in 3-D, in the image. The top value is reserved."""
    places = math.prod(layer.input_shape[2:] if layer.d else layer.window)
    return f"miopenIndexUint{next(bits for bits in (8, 16, 32) if places < 2**bits - 1)}"
