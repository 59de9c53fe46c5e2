"""What is measured, in the order in which a deadline should find it done."""

import random
from collections.abc import Sequence

from layermark.core.axes import Layout, Mode, Precision
from layermark.core.case import Case
from layermark.core.errors import BadInput, Place, reported_at
from layermark.core.layer import Layer
from layermark.layers import parse_layer
from layermark.layers.convolution import Convolution
from layermark.workloads.sources import read_source

DEEPBENCH = "deepbench_conv"
PASSES = (Mode.FORWARD, Mode.BACKWARD_DATA, Mode.BACKWARD_WEIGHTS)
FORMATS = {
    "gpu": ((Precision.F16, Layout.NHWC), (Precision.TF32, Layout.NCHW)),
    "cpu": ((Precision.F32, Layout.NHWC), (Precision.F32, Layout.NCHW)),
}

_STREAMING = ("bypass", "activation activation_mode=relu", "activation activation_mode=sigmoid")


def read_shapes(source: str) -> list[Layer]:
    """Without those that the source runs only for inference."""
    workload = read_source(source)
    items = [item for item in workload.items if item.modes != (Mode.INFERENCE,)]
    for item in items:
        named = Place(f"{workload.origin}, {item.name}")
        with reported_at(workload.at(item.line) if item.line else named):
            _check_plain(item.layer)
    return [item.layer for item in items]


def _check_plain(layer: Layer) -> None:
    others = {"d", "bias", "conv_mode", "fuse"} & set(layer.settings())
    if not isinstance(layer, Convolution) or others:
        raise BadInput("expected a 2-D convolution without bias, conv_mode or fuse")
    if any(axis.pad != axis.pad_end for axis in layer.axes):
        raise BadInput("PyTorch's convolution pads both ends alike")


def convolution_cases(
    shapes: Sequence[Layer], kind: str, modes: Sequence[Mode], limit: int | None
) -> list[Case]:
    distinct = list(dict.fromkeys(shapes))
    random.Random(0).shuffle(distinct)  # so that a part of a pass is a fair sample of it
    return [
        Case(layer, mode, *form)
        for mode in PASSES
        if mode in modes
        for layer in distinct[:limit]
        for form in FORMATS[kind]
    ]


def bandwidth_cases(kind: str, modes: Sequence[Mode], mib: int) -> list[Case]:
    """Each of their tensors has `mib` MiB."""
    cases = []
    for precision, layout in FORMATS[kind]:
        shape = f"n={mib} c=64 h=64 w={256 // precision.dtype.itemsize}"
        for layer in (parse_layer(f"{text} {shape}") for text in _STREAMING):
            cases += [Case(layer, mode, precision, layout) for mode in layer.modes if mode in modes]
    return cases
