"""Gather: `index_select`, or for a slice a view, which is copied."""

from dataclasses import replace

from layermark.backends.torch._operation import CallSetting, Operation
from layermark.core.errors import Unsupported
from layermark.layers.gather import Gather

_MOST_SUMMED_IN_HALF = 4  # each addition rounds, and many roundings would fail verification


def check_repeats(repeats: int, setting: CallSetting) -> None:
    is_half = "dy" in setting.inputs and setting.inputs["dy"].itemsize == 2
    if is_half and repeats > _MOST_SUMMED_IN_HALF:
        raise Unsupported("PyTorch would sum so many repeated indices in half precision")


def operation(layer: Gather, setting: CallSetting) -> Operation:
    axis, shape = layer.axis_index, layer.output_shape
    if layer.start is None:
        check_repeats(layer.repeats, setting)
        takes = ("x", "indices")
        return Operation(
            "index_select", lambda x, at: x.index_select(axis, at), takes, constants=takes[1:]
        )
    if layer.step < 0:  # PyTorch's slices only move forwards
        first = layer.start + layer.step * (layer.num_indices - 1)
        forwards = replace(layer, start=first, step=-layer.step).run
        return Operation("flip", lambda x: x[forwards].flip(axis))
    run = layer.run
    return Operation("slice", (lambda x: x[run]) if layer.step else lambda x: x[run].expand(shape))
