"""Softmax."""

from layermark.backends.kernel import Kernel
from layermark.backends.miopen._bench import ONE, ZERO, Bench
from layermark.layers.softmax import Softmax


def prepare(layer: Softmax, bench: Bench) -> Kernel:
    view = bench.by_channel if layer.softmax_mode == "channel" else bench.as_stored
    y = bench.output(view)
    settings = (
        f"MIOPEN_SOFTMAX_{layer.softmax_algo.upper()}",
        f"MIOPEN_SOFTMAX_MODE_{layer.softmax_mode.upper()}",
    )
    forward = bench.bind("miopenSoftmaxForward_V2", ONE, *view("x"), ZERO, *y, *settings)
    if not bench.mode.is_backward:
        return bench.kernel("miopenSoftmaxForward_V2", forward)
    forward()
    operands = (ONE, *y, *view("dy"), ZERO, *view("dx"), *settings)
    return bench.kernel(
        "miopenSoftmaxBackward_V2", bench.bind("miopenSoftmaxBackward_V2", *operands)
    )
