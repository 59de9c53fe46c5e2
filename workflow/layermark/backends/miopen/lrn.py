"""Local response normalisation. In training, the forward pass keeps each element's divisor."""

from functools import partial

from layermark.backends.kernel import Kernel
from layermark.backends.miopen._bench import MiopenBench
from layermark.core.axes import Mode
from layermark.core.errors import Unsupported
from layermark.devices.native import OUT
from layermark.layers.lrn import Lrn


def prepare(layer: Lrn, bench: MiopenBench) -> Kernel:
    if layer.d and not layer.is_across_channels:
        raise Unsupported("MIOpen's window within a channel is 2-D")
    if layer.is_across_channels and bench.mode.is_backward and layer.c < layer.local_size:
        raise Unsupported("with fewer channels than local_size, MIOpen reads past the tensors")
    descriptor, view = bench.descriptor("LRN"), partial(bench.in_nchw, in_2d=True)
    mode = "miopenLRNCrossChannel" if layer.is_across_channels else "miopenLRNWithinChannel"
    settings = (mode, layer.local_size, layer.alpha, layer.beta, layer.k)
    bench.miopen("miopenSetLRNDescriptor", descriptor, *settings)
    trains = bench.mode is not Mode.INFERENCE
    size = bench.miopen("miopenLRNGetWorkSpaceSize", bench.output(view)[0], OUT) if trains else 0
    divisors, _ = bench.scratch(size)
    return bench.unweighted("miopenLRN", descriptor, view, (trains, divisors), (divisors,))
