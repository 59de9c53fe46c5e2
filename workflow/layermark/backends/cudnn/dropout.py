"""Dropout, with cuDNN's own random numbers. Seeding the generator is slow, and is not timed."""

from layermark.backends.cudnn._bench import CudnnBench
from layermark.backends.kernel import Kernel
from layermark.core.axes import Mode
from layermark.core.tensors import Arrays, Spec
from layermark.devices.native import OUT
from layermark.layers.dropout import Dropout


def prepare(layer: Dropout, bench: CudnnBench) -> Kernel:
    if bench.mode is Mode.INFERENCE:
        return bench.copy()
    descriptor = bench.descriptor("Dropout")
    states = bench.scratch(bench.ask("cudnnDropoutGetStatesSize"))
    settings = (layer.dropout_probability, *states, layer.random_seed)
    bench.cudnn("cudnnSetDropoutDescriptor", descriptor, bench.handle, *settings)

    # Before a backward pass, dy stands in for x: only the mask matters.
    source = bench.data("dy" if bench.mode.is_backward else "x")
    bench.tensors.add("y", Spec(layer.output_shape))
    reserve = bench.scratch(bench.cudnn("cudnnDropoutGetReserveSpaceSize", source[0], OUT))
    forward = bench.bind("cudnnDropoutForward", descriptor, *source, *bench.data("y"), *reserve)

    def masks() -> Arrays:
        return {"mask": bench.tensors["y"].read() != 0}  # no input is zero

    if not bench.mode.is_backward:
        return bench.kernel("cudnnDropoutForward", forward, masks=masks)
    forward()
    backward = bench.bind("cudnnDropoutBackward", descriptor, *source, *bench.data("dx"), *reserve)
    return bench.kernel("cudnnDropoutBackward", backward, masks=masks)
