"""Local response normalisation."""

from layermark.backends.cudnn._bench import CudnnBench, in_2d
from layermark.backends.kernel import Kernel
from layermark.core.errors import Unsupported
from layermark.layers.lrn import Lrn


def prepare(layer: Lrn, bench: CudnnBench) -> Kernel:
    if not layer.is_across_channels:
        raise Unsupported("cuDNN has LRN across channels only")
    if layer.local_size > 16 or layer.k < 1e-5 or layer.beta < 0.01:
        raise Unsupported("cuDNN needs local_size <= 16, k >= 1e-5 and beta >= 0.01")
    descriptor = bench.descriptor("LRN")
    settings = (layer.local_size, layer.alpha, layer.beta, layer.k)
    bench.cudnn("cudnnSetLRNDescriptor", descriptor, *settings)
    # cuDNN has no LRN in NDHWC, and the shape of the image is nothing to a window across channels.
    mode = "CUDNN_LRN_CROSS_CHANNEL_DIM1"
    return bench.unweighted("cudnnLRNCrossChannel", descriptor, mode, view=in_2d)
