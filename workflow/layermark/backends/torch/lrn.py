"""Local response normalisation, for which PyTorch has no kernel: it is a chain of calls."""

from torch import Tensor
from torch.nn import functional

from layermark.backends.torch._operation import CallSetting, Operation, margins
from layermark.layers.lrn import Lrn


def operation(layer: Lrn, setting: CallSetting) -> Operation:
    size, alpha, beta, k = layer.local_size, layer.alpha, layer.beta, layer.k
    if layer.is_across_channels and size % 2:  # PyTorch's even window lies one further back
        return Operation(
            "local_response_norm", lambda x: functional.local_response_norm(x, size, alpha, beta, k)
        )
    window = (size, 1) if layer.is_across_channels else layer.window[1:]
    pool = getattr(functional, name := f"avg_pool{len(window)}d")
    padding = margins([((side - 1) // 2, side // 2) for side in window])
    planes = (layer.n, 1, layer.c, -1) if layer.is_across_channels else layer.input_shape

    def call(x: Tensor) -> Tensor:
        means = pool(functional.pad((x * x).reshape(planes), padding), window, 1)
        return x * (means.view_as(x) * alpha + k).pow(-beta)

    return Operation(f"pad+{name}+pow", call)
