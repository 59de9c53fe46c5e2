"""layermark inspect"""

import json
from collections import Counter
from dataclasses import replace
from typing import Annotated, Any

import typer

from layermark.analysis.modules import modules_of
from layermark.analysis.omissions import describe_omissions
from layermark.analysis.sheets import printable
from layermark.cli._terminal import All, Dim, Inputs, Sources, dims_of, print_table, tell
from layermark.config.axes import PARSERS
from layermark.config.weights import WeightsChoice
from layermark.core.axes import Mode
from layermark.core.case import Case
from layermark.core.values import parse_key
from layermark.workloads.source_layer import SourceLayer
from layermark.workloads.sources import read_workloads
from layermark.workloads.workload import Skipped, note_ignored_dims, skipped_work

_COSTS = {"flops": "FLOPs", "bytes": "bytes"}
_MOST_ROWS = 60


def inspect(
    sources: Sources,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    dim: Dim = None,
    inputs: Inputs = None,
    weights: Annotated[
        str | None, typer.Option(metavar="FORMAT", help="Count weights in, say, int8 or int4.")
    ] = None,
    group_size: Annotated[
        str | None, typer.Option(metavar="N", help="How many weights share a scale.")
    ] = None,
    show_all: All = False,
) -> None:
    """Show layers with their shapes, and the FLOPs and bytes of a forward pass in f32."""
    dims = dims_of(dim)
    workloads = [
        each for source in sources for each in read_workloads(source, dims=dims, inputs=inputs)
    ]
    choice = WeightsChoice(
        parse_key("--weights", weights, PARSERS["weights"]) if weights else None,
        parse_key("--group-size", group_size, PARSERS["group_size"]) if group_size else None,
    )
    layers = [
        _described(replace(item, layer=chosen or item.layer))
        for workload in workloads
        for item in workload.items
        for chosen in [choice.applied_to(item.layer, is_alone=len(workload.items) == 1)]
    ]
    note = printable(note_ignored_dims(dims, workloads))
    if not as_json:
        _show(layers, skipped_work(workloads), may_fold=not show_all)
        print(note, end="\n" * bool(note))
        return
    if note:
        tell(note)
    skipped = [_skip(each) for workload in workloads for each in workload.skipped]
    complete = all(workload.is_complete for workload in workloads)
    counts = [each.parameters for each in workloads if each.parameters is not None]
    told = {"parameters": sum(counts)} if len(counts) == len(workloads) else {}
    print(
        json.dumps({"complete": complete, **told, "layers": layers, "skipped": skipped}, indent=2)
    )


def _skip(skipped: Skipped) -> dict[str, Any]:
    return {
        "what": skipped.what,
        "reason": skipped.reason,
        "source": skipped.place.source,
        "line": skipped.place.line,
        "count": skipped.times,
        "type": skipped.kind or None,
        "does_work": skipped.does_work,
        "nodes": skipped.nodes,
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
        "nodes": [node.name for node in item.nodes],
    }


def _show(layers: list[dict[str, Any]], skipped: Counter[str], *, may_fold: bool) -> None:
    totals = skipped.copy()
    for each in layers:
        totals[each["type"]] += each["count"]
    if incomplete := describe_omissions(skipped, totals, "read"):
        print(printable(incomplete))
    total = {"name": "total of what was read" if incomplete else "total"} | _costs(layers)
    is_long = may_fold and len(layers) > _MOST_ROWS
    if is_long and any("/" in each["name"] or "." in each["name"] for each in layers):
        _print_rows([*_folded(layers), total], ["name", "type"], ["count", *_COSTS])
        print(f"{len(layers):,} layers are folded by module. To list each, add --all.")
        return
    stated = [key for key in ("modes", "precision", "layout") if any(each[key] for each in layers)]
    numbers = ["count"] * any(each["count"] != 1 for each in layers) + list(_COSTS)
    footer = [total] * (len(layers) > 1)
    _print_rows(layers + footer, ["name", "type", "input", "output", *stated], numbers)


def _costs(layers: list[dict[str, Any]]) -> dict[str, Any]:
    return {cost: sum(each[cost] * each["count"] for each in layers) for cost in _COSTS}


def _folded(layers: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """A row for each module, with the type of its largest layer and the number of other types."""
    modules = modules_of(each["name"] for each in layers)
    groups: dict[str, list[dict[str, Any]]] = {}
    for each in layers:
        groups.setdefault(modules[each["name"]], []).append(each)
    rows = []
    for module, own in groups.items():
        kinds = list(dict.fromkeys(e["type"] for e in sorted(own, key=lambda e: -e["flops"])))
        kind = kinds[0] + f" +{len(kinds) - 1}" * (len(kinds) > 1)
        count = sum(each["count"] for each in own)
        rows.append({"name": module, "type": kind, "count": count} | _costs(own))
    return rows


def _print_rows(rows: list[dict[str, Any]], words: list[str], numbers: list[str]) -> None:
    headers = [_COSTS.get(key, key) for key in words + numbers]
    cells = ([_cell(row.get(key)) for key in words + numbers] for row in rows)
    print_table(headers, cells, range(len(words), len(headers)), optional=("bytes", "output"))


def _cell(value: Any) -> object:
    if isinstance(value, tuple):
        return ("x" if value and isinstance(value[0], int) else ",").join(map(str, value))
    return f"{value:,}" if isinstance(value, int) else value
