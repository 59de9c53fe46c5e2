"""layermark inspect"""

import json
from typing import Annotated, Any

import typer

from layermark.cli._terminal import Sources, print_table
from layermark.core.axes import Mode
from layermark.core.case import Case
from layermark.workloads.item import Item
from layermark.workloads.sources import read_source


def inspect(
    sources: Sources,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Show layers with their shapes, and the FLOPs and bytes of a forward pass in f32."""
    layers = [_described(item) for source in sources for item in read_source(source)]
    if as_json:
        print(json.dumps({"layers": layers}, indent=2))
        return
    rows = [
        (
            *(layer["name"], layer["type"]),
            *("x".join(map(str, layer[side])) for side in ("input", "output")),
            *(f"{layer[cost]:,}" for cost in ("flops", "bytes")),
        )
        for layer in layers
    ]
    totals = (
        f"{sum(each[cost] * each['count'] for each in layers):,}" for cost in ("flops", "bytes")
    )
    footer = [("total", "", "", "", *totals)] if len(layers) > 1 else []
    print_table(("name", "type", "input", "output", "FLOPs", "bytes"), rows + footer, range(4, 6))


def _described(item: Item) -> dict[str, Any]:
    layer, forward = item.layer, Case(item.layer, Mode.FORWARD)
    return {
        "name": item.name,
        "type": layer.kind,
        "input": layer.input_shape,
        "output": layer.output_shape,
        "params": str(layer),
        "count": item.count,
        "flops": forward.flops,
        "bytes": forward.least_bytes,
    }
