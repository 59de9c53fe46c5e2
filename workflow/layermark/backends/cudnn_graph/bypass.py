"""Bypass: a copy on the device."""

from collections.abc import Sequence

from layermark.backends.cudnn_graph._bench import GraphBench
from layermark.backends.kernel import Candidate, Kernel, only
from layermark.layers.bypass import Bypass


def candidates(layer: Bypass, bench: GraphBench) -> Sequence[Candidate]:
    return only(Kernel(bench.tensors.copier(), bench.tensors.outputs, "cudaMemcpyAsync"))
