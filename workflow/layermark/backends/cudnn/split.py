"""Split: concat's calls, the other way."""

from layermark.backends.cudnn._bench import CudnnBench
from layermark.backends.cudnn.concat import copy_parts
from layermark.backends.kernel import Kernel
from layermark.layers.split import Split


def prepare(layer: Split, bench: CudnnBench) -> Kernel:
    return copy_parts(layer, bench, *(("dx", "dy") if bench.mode.is_backward else ("x", "y")))
