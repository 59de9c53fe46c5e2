"""layermark inspect"""

import json
from collections import Counter
from typing import Annotated, Any

import typer

from layermark.analysis.footprint import Sizing
from layermark.analysis.modules import modules_of
from layermark.analysis.omissions import describe_omissions
from layermark.analysis.sheets import printable
from layermark.cli._terminal import All, Dim, Inputs, Sources, dims_of, print_table, tell
from layermark.config.axes import PARSERS, SPELLINGS
from layermark.config.weights import WeightsChoice
from layermark.core.axes import Precision
from layermark.core.case import Case
from layermark.core.values import parse_key
from layermark.report.numbers import format_bytes
from layermark.workloads.source_layer import SourceLayer
from layermark.workloads.sources import read_workloads
from layermark.workloads.workload import Skipped, Workload, note_ignored_dims, skipped_work

_COSTS = {"flops": "FLOPs", "bytes": "bytes"}
_MOST_ROWS = 60


def inspect(
    sources: Sources,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    dim: Dim = None,
    inputs: Inputs = None,
    precision: Annotated[
        str | None, typer.Option(metavar="TYPE", help="Count bytes in, say, bf16 rather than f32.")
    ] = None,
    batch_size: Annotated[
        str | None, typer.Option(metavar="N", help="Replaces the source's batch size.")
    ] = None,
    weights: Annotated[
        str | None, typer.Option(metavar="FORMAT", help="Count weights in, say, int8 or int4.")
    ] = None,
    group_size: Annotated[
        str | None, typer.Option(metavar="N", help="How many weights share a scale.")
    ] = None,
    show_all: All = False,
) -> None:
    """Show layers with their shapes, and the FLOPs and bytes of a forward pass."""
    dims = dims_of(dim)
    read = [read_workloads(source, dims=dims, inputs=inputs) for source in sources]
    workloads = [each for own in read for each in own]

    def parsed(flag: str, text: str | None) -> Any:
        parser = PARSERS[SPELLINGS[flag.replace("-", "_")]]
        return None if text is None else parse_key(f"--{flag}", text, parser)

    sizing = Sizing(
        Precision(parsed("precision", precision) or Precision.F32),
        parsed("batch-size", batch_size),
        WeightsChoice(parsed("weights", weights), parsed("group-size", group_size)),
    )
    tables = [
        [_described(item, case) | {"workload": each.name} for item, case in sizing.cases(each)]
        for each in workloads
    ]
    layers = [layer for table in tables for layer in table]
    note = printable(note_ignored_dims(dims, workloads))
    if not as_json:
        if any(each.generation for each in workloads):  # whose two workloads have no one total
            for workload, table in zip(workloads, tables, strict=True):
                print(printable(_title(workload)))
                _show(table, skipped_work([workload]), may_fold=not show_all)
                print()
        else:
            _show(layers, skipped_work(workloads), may_fold=not show_all)
        for last in (own[-1] for own in read if own[-1].parameters is not None):
            print(printable(_sizes(last, sizing)))
        print(note, end="\n" * bool(note))
        return
    if note:
        tell(note)
    told: dict[str, Any] = {"complete": all(each.is_complete for each in workloads)}
    if all(each.parameters is not None for each in workloads):
        models = [own[-1] for own in read]  # a source's workloads share their weights
        told["parameters"] = sum(each.parameters or 0 for each in models)
        told["weight_bytes"] = sum(sizing.footprint(each).weight_bytes for each in models)
        told["cache_bytes"] = sum(sizing.footprint(each).cache_bytes for each in models)
    skipped = [_skip(each) for workload in workloads for each in workload.skipped]
    print(json.dumps(told | {"layers": layers, "skipped": skipped}, indent=2))


def _title(workload: Workload) -> str:
    if not (step := workload.generation):
        return f"{workload.name}:"
    return f"{step.model}, {step.phase} at {workload.dimensions[0]}={step.length}:"


def _sizes(workload: Workload, sizing: Sizing) -> str:
    weights, cache = sizing.footprint(workload)
    name = workload.generation.model if workload.generation else workload.name
    stored = str(sizing.weights) if sizing.weights.weights not in (None, "same") else ""
    text = f"{name} has {workload.parameters:,} parameters. In {sizing.precision}"
    text += f" with {stored} weights" * bool(stored)
    text += f", its layers' weights take {weights:,} bytes ({format_bytes(weights)})."
    if workload.generation and cache:
        at = f"context={workload.generation.length} and batch size {sizing.batch_size or 1}"
        text += (
            f" At {at}, its cache of keys and values takes {cache:,} bytes ({format_bytes(cache)})."
        )
    return text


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


def _described(item: SourceLayer, forward: Case) -> dict[str, Any]:
    layer = forward.layer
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
