"""layermark export"""

from typing import Annotated

import typer

from layermark.analysis.labels import first_of
from layermark.cli import _flags
from layermark.cli._terminal import Dim, Inputs, Sources, dims_of, listed, tell
from layermark.core.errors import BadInput
from layermark.core.values import choice, parse_key
from layermark.pipeline.direct import BenchRequest
from layermark.pipeline.export import FORMATS, exported


def export(
    sources: Sources,
    to: Annotated[str, typer.Option(help="dnnmark, miopen or benchdnn.")],
    mode: _flags.Mode = None,
    precision: _flags.Precision = None,
    layout: _flags.Layout = None,
    weights: _flags.Weights = None,
    group_size: _flags.GroupSize = None,
    batch_size: _flags.BatchSize = None,
    dim: Dim = None,
    inputs: Inputs = None,
) -> None:
    """Print cases as commands for MIOpenDriver or benchdnn, or as a .dnnmark file."""
    writer = parse_key("--to", to, choice(*FORMATS))
    flags = listed(mode=mode, precision=precision, layout=layout, batch_size=batch_size)
    flags |= listed(weights=weights, group_size=group_size)
    request = BenchRequest(sources, flags, dims=dims_of(dim), inputs=inputs)
    result = exported(request.entries, writer)
    for loss, names in result.losses.items():
        tell(f"warning: {first_of(list(names))}: {loss}")
    if not result.written:
        raise BadInput(f"{writer} can express none of these layers")
    print(*result.lines, sep="\n")
