"""Bypass: a copy on the device, or a change of layout."""

from layermark.backends.kernel import Kernel
from layermark.backends.miopen._bench import MiopenBench
from layermark.layers.bypass import Bypass


def prepare(layer: Bypass, bench: MiopenBench) -> Kernel:
    source, target = bench.tensors.ends
    if source.is_in(target.layout):
        return bench.copy()
    return bench.kernel("miopenTransformTensor", bench.transform(source, target))
