"""Split. Its parts are views, which are copied."""

from layermark.backends.torch._operation import CallSetting, Operation
from layermark.layers.split import Split


def operation(layer: Split, setting: CallSetting) -> Operation:
    sizes, axis, parts = layer.part_sizes, layer.axis_index, list(layer.named_parts("y"))
    return Operation("split", lambda x: x.split_with_sizes(sizes, axis), gives=parts)
