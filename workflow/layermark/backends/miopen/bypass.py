"""Bypass: a copy on the device."""

from layermark.backends.kernel import Kernel
from layermark.backends.miopen._bench import Bench
from layermark.layers.bypass import Bypass


def prepare(layer: Bypass, bench: Bench) -> Kernel:
    return bench.copy()
