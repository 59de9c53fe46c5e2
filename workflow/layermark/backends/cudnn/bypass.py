"""Bypass: a copy on the device."""

from layermark.backends.base import Kernel
from layermark.backends.cudnn._bench import Bench
from layermark.layers.bypass import Bypass


def prepare(layer: Bypass, bench: Bench) -> Kernel:
    return bench.copy()
