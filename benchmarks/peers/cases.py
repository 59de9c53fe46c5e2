"""What is measured, in batches that are each short enough for one race."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

from layermark.core.axes import Layout, Mode, Precision
from layermark.core.case import Case
from layermark.core.errors import BadInput, Place, reported_at
from layermark.core.layer import Layer
from layermark.layers import parse_layer
from layermark.workloads.sources import read_source

DEEPBENCH = "deepbench_conv"
PASSES = (Mode.FORWARD, Mode.BACKWARD_DATA, Mode.BACKWARD_WEIGHTS)
FORMATS = {
    "gpu": ((Precision.F16, Layout.NHWC), (Precision.TF32, Layout.NCHW)),
    "cpu": ((Precision.F32, Layout.NHWC),),
}

_STREAMING = ("bypass", "activation activation_mode=relu", "activation activation_mode=sigmoid")
_SHAPES_IN_A_BATCH = 6


@dataclass(frozen=True)
class Batch:
    layers: Sequence[Layer]
    modes: Sequence[Mode]
    precision: Precision
    layout: Layout

    @property
    def cases(self) -> list[Case]:
        return [
            Case(layer, mode, self.precision, self.layout)
            for layer in self.layers
            for mode in self.modes
            if mode in layer.modes
        ]


def read_shapes(source: str) -> list[Layer]:
    """The source's convolutions, without those that it runs only for inference."""
    workload = read_source(source)
    items = [item for item in workload.items if item.modes != (Mode.INFERENCE,)]
    for item in items:
        named = Place(f"{workload.origin}, {item.name}")
        with reported_at(workload.at(item.line) if item.line else named):
            if item.layer.kind != "convolution":
                raise BadInput("expected a convolution")
    return [item.layer for item in items]


def convolution_batches(
    shapes: Sequence[Layer], kind: str, modes: Sequence[Mode], limit: int | None
) -> list[Batch]:
    """The shapes are shuffled, so that the batches that a deadline allows are a fair sample."""
    distinct = list(dict.fromkeys(shapes))
    random.Random(0).shuffle(distinct)
    chosen = distinct[:limit]
    return [
        Batch(chosen[start : start + _SHAPES_IN_A_BATCH], modes, *form)
        for start in range(0, len(chosen), _SHAPES_IN_A_BATCH)
        for form in FORMATS[kind]
    ]


def bandwidth_batches(kind: str, modes: Sequence[Mode], mib: int) -> list[Batch]:
    """Each of their tensors has `mib` MiB."""
    batches = []
    for precision, layout in FORMATS[kind]:
        shape = f"n={mib} c=64 h=64 w={256 // precision.dtype.itemsize}"
        layers = [parse_layer(f"{text} {shape}") for text in _STREAMING]
        batches.append(Batch(layers, modes, precision, layout))
    return [batch for batch in batches if batch.cases]
