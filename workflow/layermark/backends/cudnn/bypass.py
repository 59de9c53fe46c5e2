"""Bypass: a copy on the device, or a change of layout."""

from layermark.backends.cudnn._bench import CudnnBench
from layermark.backends.kernel import Kernel
from layermark.layers.bypass import Bypass


def prepare(layer: Bypass, bench: CudnnBench) -> Kernel:
    source, target = bench.tensors.ends
    if source.is_in(target.layout):
        return bench.copy()
    return bench.kernel("cudnnTransformTensor", bench.transform(source, target))
