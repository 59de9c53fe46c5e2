"""Fully connected: a matrix product, and a call for the bias."""

from layermark.backends.kernel import Kernel
from layermark.backends.miopen._bench import MiopenBench
from layermark.backends.miopen.matmul import multiply
from layermark.layers.fully_connected import FullyConnected


def prepare(layer: FullyConnected, bench: MiopenBench) -> Kernel:
    return bench.kernel(*multiply(layer.as_matmul, bench), *bench.bias_steps())
