"""layermark inspect"""

import json
from typing import Annotated, Any

import typer

from layermark.cli._terminal import Dim, Sources, dims_of, print_table
from layermark.core.axes import Mode
from layermark.core.case import Case
from layermark.workloads.source_layer import SourceLayer
from layermark.workloads.sources import read_workloads
from layermark.workloads.workload import Skipped

_COSTS = {"flops": "FLOPs", "bytes": "bytes"}


def inspect(
    sources: Sources,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    dim: Dim = None,
) -> None:
    """Show layers with their shapes, and the FLOPs and bytes of a forward pass in f32."""
    workloads = [each for source in sources for each in read_workloads(source, dims=dims_of(dim))]
    layers = [_described(item) for workload in workloads for item in workload.items]
    if not as_json:
        _show(layers)
        return
    skipped = [_skip(each) for workload in workloads for each in workload.skipped]
    complete = all(workload.is_complete for workload in workloads)
    print(json.dumps({"complete": complete, "layers": layers, "skipped": skipped}, indent=2))


def _skip(skipped: Skipped) -> dict[str, Any]:
    return {
        "what": skipped.what,
        "reason": skipped.reason,
        "source": skipped.place.source,
        "line": skipped.place.line,
        "count": skipped.times,
        "type": skipped.kind or None,
        "does_work": skipped.does_work,
    }


def _described(item: SourceLayer) -> dict[str, Any]:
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
        "modes": item.modes,
        "precision": item.precision,
        "layout": item.layout,
    }


def _show(layers: list[dict[str, Any]]) -> None:
    """Of what a source may state, only the columns that it does."""
    stated = [key for key in ("modes", "precision", "layout") if any(each[key] for each in layers)]
    words = ["name", "type", "input", "output", *stated]
    numbers = ["count"] * any(each["count"] != 1 for each in layers) + list(_COSTS)
    totals = {cost: sum(each[cost] * each["count"] for each in layers) for cost in _COSTS}
    footer = [{"name": "total"} | totals] if len(layers) > 1 else []
    rows = ([_cell(row.get(key)) for key in words + numbers] for row in layers + footer)
    headers = [_COSTS.get(key, key) for key in words + numbers]
    print_table(headers, rows, range(len(words), len(headers)))


def _cell(value: Any) -> object:
    if isinstance(value, tuple):
        return ("x" if value and isinstance(value[0], int) else ",").join(map(str, value))
    return f"{value:,}" if isinstance(value, int) else value
