"""Dropout, with MIOpen's own random numbers. Seeding the generator is not timed."""

from layermark.backends.kernel import Kernel
from layermark.backends.miopen._bench import MiopenBench
from layermark.core.axes import Mode, Precision
from layermark.core.errors import Unsupported
from layermark.core.tensors import Arrays
from layermark.devices.native import OUT
from layermark.layers.dropout import Dropout


def prepare(layer: Dropout, bench: MiopenBench) -> Kernel:
    if bench.mode is Mode.INFERENCE:
        return bench.copy()
    if bench.precision is Precision.BF16:
        raise Unsupported("MIOpen's dropout has no bf16, and would take the data for f32")
    descriptor = bench.descriptor("Dropout")
    states = bench.scratch(bench.ask("miopenDropoutGetStatesSize"))
    mask_is_given = states_evolve = False  # MIOpen does not implement the latter
    bench.miopen(
        "miopenSetDropoutDescriptor",
        *(descriptor, bench.handle, layer.dropout_probability, *states, layer.random_seed),
        *(mask_is_given, states_evolve, "MIOPEN_RNG_PSEUDO_XORWOW"),
    )

    # Before a backward pass, dy stands in for x: only the mask matters.
    source = bench.as_stored("dy" if bench.mode.is_backward else "x")
    reserve = bench.scratch(bench.miopen("miopenDropoutGetReserveSpaceSize", source[0], OUT))
    read = (descriptor, source[0], *source)  # the noise has the data's shape
    forward = bench.bind("miopenDropoutForward", *read, *bench.output(bench.as_stored), *reserve)

    def masks() -> Arrays:
        return {"mask": bench.tensors["y"].read() != 0}  # no input is zero

    if not bench.mode.is_backward:
        return bench.kernel("miopenDropoutForward", forward, masks=masks)
    forward()
    backward = bench.bind("miopenDropoutBackward", *read, *bench.as_stored("dx"), *reserve)
    return bench.kernel("miopenDropoutBackward", backward, masks=masks)
