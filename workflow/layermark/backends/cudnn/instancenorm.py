"""Instance normalisation, as PyTorch has it on cuDNN: batchnorm of one image of n * c channels."""

import numpy as np

from layermark.backends.cudnn._bench import CudnnBench
from layermark.backends.cudnn.batchnorm import Calls
from layermark.backends.cudnn.reduce import reduction
from layermark.backends.kernel import Kernel
from layermark.core.axes import Layout
from layermark.core.errors import Unsupported
from layermark.core.tensors import Role, Spec
from layermark.devices.base import Launch
from layermark.layers.batchnorm import BatchNorm
from layermark.layers.instancenorm import InstanceNorm

ONLY_LAYOUT = Layout.NCHW


def prepare(layer: InstanceNorm, bench: CudnnBench) -> Kernel:
    if not bench.tensors["x"].is_in(ONLY_LAYOUT):
        raise Unsupported("cuDNN's batchnorm serves as instancenorm in nchw only")
    n, c, *image = layer.input_shape
    bench.tensors.add("y", Spec(layer.output_shape))
    data = (name for name in ("x", "y", "dx", "dy") if name in bench.tensors)
    tensors = {name: bench.tensors[name].reshaped(1, n * c, *image) for name in data}
    per_instance = Spec((n, c, *layer.unit_image), Role.STATISTIC)
    for name in ("scale", "shift", "mean", "inverse_std", "dscale", "dshift"):
        tensors[name] = bench.tensors.add(f"{name} of each instance", per_instance)
        if name in bench.request.inputs:
            tensors[name].write(np.broadcast_to(bench.request.inputs[name], per_instance.shape))

    def summed(name: str) -> Launch:
        each, total = tensors[name], bench.tensors[name]
        return reduction("sum", each, total, bench) if n > 1 else bench.transform(each, total)

    twin = BatchNorm(n=1, c=n * c, d=layer.d, h=layer.h, w=layer.w, epsilon=layer.epsilon)
    calls = Calls(twin, bench, tensors)
    if not bench.mode.is_backward:
        return bench.kernel("batchnorm", calls.forward())
    return bench.kernel("batchnorm+sums", calls.backward(), summed("dscale"), summed("dshift"))
