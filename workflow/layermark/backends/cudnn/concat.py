"""Concat: a call for each part, between it and its region of the whole."""

from layermark.backends.cudnn._bench import CudnnBench
from layermark.backends.kernel import Kernel
from layermark.layers._several import Parted
from layermark.layers.concat import Concat


def prepare(layer: Concat, bench: CudnnBench) -> Kernel:
    return copy_parts(layer, bench, *(("dy", "dx") if bench.mode.is_backward else ("y", "x")))


def copy_parts(layer: Parted, bench: CudnnBench, whole: str, parts: str) -> Kernel:
    corner, steps = [0] * len(layer.whole_shape), []
    for name, shape in layer.named_parts(parts).items():
        part, region = bench.data(name), bench.region(bench.tensors[whole], corner, shape)
        joins = whole in bench.tensors.outputs
        steps.append(bench.move(part, region) if joins else bench.move(region, part))
        corner[layer.axis_index] += shape[layer.axis_index]
    return bench.kernel("cudnnTransformTensor", *steps)
