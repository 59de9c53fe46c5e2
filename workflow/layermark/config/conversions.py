"""What a layout costs a network that is otherwise in nchw: the copies into it and out of it."""

from collections.abc import Iterator

from layermark.core.axes import Layout, Mode
from layermark.core.case import Case, Run
from layermark.core.tensors import Role
from layermark.layers.bypass import Bypass
from layermark.workloads.source_layer import SourceLayer


def conversions_of(run: Run, name: str) -> Iterator[tuple[Run, SourceLayer]]:
    """Of data alone: weights are converted once, ahead of time."""
    case = run.case
    if case.stored_layout in (Layout.NCHW, Layout.ANY) or isinstance(case.layer, Bypass):
        return
    for specs, source, target in (
        (case.inputs, Layout.NCHW, case.layout),
        (case.outputs, case.layout, Layout.NCHW),
    ):
        for tensor, spec in specs.items():
            if spec.role is Role.DATA:
                sizes = dict(zip(case.layer.shape_keys, map(str, spec.shape), strict=True))
                layer = Bypass.from_keys(sizes | {"from_layout": source})
                copy = Case(layer, Mode.INFERENCE, case.precision, target)
                item = SourceLayer(f"{tensor} of {name} to {target}", layer, count=0)
                yield Run(copy, run.contender, run.options.for_part(layer)), item
