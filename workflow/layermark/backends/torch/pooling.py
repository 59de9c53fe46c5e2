"""Pooling."""

import math
from collections.abc import Callable
from dataclasses import replace

from torch import Tensor
from torch.nn import functional

from layermark.backends.torch._operation import CallSetting, Operation, margins
from layermark.core.errors import Unsupported
from layermark.layers._windows import steps
from layermark.layers.pooling import Pooling


def operation(layer: Pooling, setting: CallSetting) -> Operation:
    if layer.has_empty_window:
        raise Unsupported("PyTorch has no window that lies wholly in the padding")
    name, pool = _pool(layer)
    if layer.is_l2:  # `lp_pool2d` does as much, but takes no padding
        return Operation(f"square+{name}+sqrt", lambda x: pool(x.square()).sqrt())
    return Operation(name, pool)


def _pool(layer: Pooling) -> tuple[str, Callable[[Tensor], Tensor]]:
    mode, window, rank = layer.pool_mode, layer.window, len(layer.window)
    stride, before, after = map(layer.along_axes, ("stride", "pad", "pad_end"))
    name = f"{'max' if mode == 'max' else 'avg'}_pool{rank}d"
    if (
        window == layer.input_shape[2:]
        and not any(before + after)
        and mode not in ("max", "l2_sum")
    ):
        adaptive = getattr(functional, name := f"adaptive_{name}")
        return name, lambda x: adaptive(x, 1)
    pool, counts_padding = getattr(functional, name), mode == "avg_include_padding"
    divisor = {"max": {}, "l2_sum": {"divisor_override": 1}}.get(
        mode, {"count_include_pad": counts_padding}
    )
    if (ceil := _ceil_mode(layer)) is not None:
        return name, lambda x: pool(x, window, stride, before, ceil_mode=ceil, **divisor)
    if mode in ("avg_exclude_padding", "l2") or layer.overhangs:
        raise Unsupported("PyTorch pads both ends of an average alike, by at most half the window")
    padding = margins(list(zip(before, after, strict=True)))
    fill = -math.inf if mode == "max" else 0.0
    return f"pad+{name}", lambda x: pool(
        functional.pad(x, padding, value=fill), window, stride, **divisor
    )


def _ceil_mode(layer: Pooling) -> bool | None:
    """That with which PyTorch's own padding gives the layer's windows and divisors, if any."""
    if any(2 * axis.pad > axis.kernel for axis in layer.axes):
        return None
    if layer.overhangs:
        return True if layer.along_axes("pad") == layer.along_axes("pad_end") else None
    even = [replace(axis, pad_end=axis.pad) for axis in layer.axes]
    if steps(even) == steps(layer.axes):
        return False
    fits = steps([axis.rounded_up() for axis in even]) == steps(layer.axes)
    return True if fits and layer.pool_mode != "avg_include_padding" else None
