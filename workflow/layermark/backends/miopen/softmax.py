"""Softmax."""

from functools import partial

from layermark.backends.kernel import Kernel
from layermark.backends.miopen._bench import ONE, ZERO, MiopenBench
from layermark.layers.softmax import Softmax


def prepare(layer: Softmax, bench: MiopenBench) -> Kernel:
    is_whole = layer.softmax_mode == "instance"
    view = bench.as_stored if is_whole else partial(bench.by_channel, axis=layer.summed_axes[0])
    y = bench.output(view)
    settings = (
        f"MIOPEN_SOFTMAX_{layer.softmax_algo.upper()}",
        f"MIOPEN_SOFTMAX_MODE_{'INSTANCE' if is_whole else 'CHANNEL'}",
    )
    forward = bench.bind("miopenSoftmaxForward_V2", ONE, *view("x"), ZERO, *y, *settings)
    if not bench.mode.is_backward:
        return bench.kernel("miopenSoftmaxForward_V2", forward)
    forward()
    operands = (ONE, *y, *view("dy"), ZERO, *view("dx"), *settings)
    return bench.kernel(
        "miopenSoftmaxBackward_V2", bench.bind("miopenSoftmaxBackward_V2", *operands)
    )
