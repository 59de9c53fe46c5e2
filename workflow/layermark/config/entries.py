"""A config's `layers`: each entry is a typed layer, or sources."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import product
from pathlib import Path

from layermark.config.axes import PARSERS, SPELLINGS, Axes, parse_axis
from layermark.config.contenders import contender_text
from layermark.config.matrix import Entry, Reading, refuse_too_many
from layermark.config.weights import WEIGHT_AXES
from layermark.config.yaml_nodes import Node, refuse_unknown
from layermark.core.errors import BadInput, Place, reported_at
from layermark.core.values import choice, shorten, whole
from layermark.layers import layer_type
from layermark.workloads import suites
from layermark.workloads.networks import RUN_MODE, with_network
from layermark.workloads.source_layer import SourceLayer, make_source_layer
from layermark.workloads.sources import Dims, names_a_source, read_workloads
from layermark.workloads.workload import Workload, note_ignored_dims, skipped_work

_MOST_READINGS = 100
# An entry also takes any axis, and one with a `type` takes that layer's keys.
ENTRY_KEYS = {
    "type": "The type of a layer whose keys stand in this entry.",
    "name": "With `type`, what the results call the layer.",
    "propagation": "With `type`, `false` leaves out the data gradient, as in a first layer.",
    "file": "A model, a log or a table. It is looked for in the working folder, and then beside "
    "the config.",
    "suite": "A built-in set of layers, such as `resnet50`.",
    "dims": "Sizes for a source's named dimensions, as in `{sequence_length: [128, 512]}`.",
    "inputs": "An `.npz` file with an ONNX model's inputs, if its shapes depend on them.",
    "run_mode": "`composed` also times a source's layers as one network. `standalone` does not.",
}


def read_entries(layers: Node) -> list[Entry]:
    """One for each typed entry, and one for each reading of a source."""
    return named_apart(entry for node in layers.items() for entry in _entries(node))


def named_apart(found: Iterable[Entry]) -> list[Entry]:
    """Number the workloads that share a name: `net`, then `net #2`.

    With several language models, `prefill` and `decode` follow their model's name.
    """
    read, total = [], 0
    for entry in found:
        refuse_too_many(total := total + len(entry.items), entry.place)
        read.append(entry)
    models = {each.reading.generation.model for each in read if each.reading.generation}
    entries, seen = [], Counter[str]()
    for entry in read:
        if (generation := entry.reading.generation) and len(models) > 1:
            entry = replace(entry, workload=f"{generation.model} {entry.workload}")
        seen[name := entry.workload] += 1
        is_repeated = name and seen[name] > 1
        entries.append(replace(entry, workload=f"{name} #{seen[name]}") if is_repeated else entry)
    return entries


def as_workload(entry: Entry, workload: Workload, swept: Dims, note: str = "") -> Entry:
    """Give an entry its source's name, so that its layers are summed. A lone layer has no sum."""
    entry = replace(entry, model=workload.model)
    if len(workload.items) == 1 and workload.is_complete:
        return entry
    name = " ".join([workload.name or "network", *(f"{dim}={size}" for dim, size in swept.items())])
    idle = sum(each.times for each in workload.skipped if not each.does_work)
    reading = Reading(tuple(skipped_work([workload]).items()), idle, note, workload.generation)
    is_model, counts_layers = not workload.is_collection, workload.parameters is not None
    return replace(
        entry, workload=name, reading=reading, is_model=is_model, counts_layers=counts_layers
    )


def with_plain_spellings(mapping: Node) -> dict[str, Node]:
    nodes: dict[str, Node] = {}
    for key, node in mapping.mapping().items():
        if (earlier := nodes.setdefault(SPELLINGS.get(key, key), node)) is not node:
            raise BadInput(f"{key} repeats {earlier.key}, which is the same axis", node.place)
    return nodes


def axes_in(nodes: Mapping[str, Node]) -> Axes:
    named = {name: node for name, node in nodes.items() if name in PARSERS}
    named |= {"batch_sizes": nodes["n"]} if "n" in nodes else {}
    return {name: _axis(name, node) for name, node in named.items()}


def _axis(name: str, node: Node) -> tuple[object, ...]:
    text_of = contender_text if name == "backends" else Node.text
    return parse_axis(name, ((text_of(item), item.place) for item in node.items()))


def _entries(entry: Node) -> Iterator[Entry]:
    if entry.is_text:
        for each in read_workloads(entry.text(), entry.place, _folder_of(entry)):
            yield as_workload(Entry(with_network(each.items, None), {}, entry.place), each, {})
        return
    nodes = with_plain_spellings(entry)
    if "type" in nodes:
        own = {key: (None,) for key in WEIGHT_AXES if key in nodes}  # here they are a layer's keys
        yield Entry(_typed_items(nodes, entry.place), {**axes_in(nodes), **own}, entry.place)
    elif "file" in nodes or "suite" in nodes:
        yield from _source_entries(nodes, entry.place)
    else:
        valid = ["type", "file", "suite", "name", *PARSERS]
        refuse_unknown(nodes, "an entry without `type`", valid)
        raise BadInput("an entry needs a `type`, a `file` or a `suite`", entry.place)


def _source_entries(nodes: Mapping[str, Node], place: Place) -> Iterator[Entry]:
    key = "file" if "file" in nodes else "suite"
    refuse_unknown(
        nodes, f"an entry with `{key}`", [key, "dims", "inputs", "n", "run_mode", *PARSERS]
    )
    run_mode = nodes["run_mode"].value(RUN_MODE) if "run_mode" in nodes else None
    sweep = _dims(nodes)
    read, total = [], 0
    for node, dims in product(nodes[key].items(), sweep):
        for workload in _workloads(
            node, dims, nodes["inputs"].text() if "inputs" in nodes else None
        ):
            read.append((node, dims, workload))
            refuse_too_many(total := total + len(workload.items), place)
    phases = set()
    for node, dims, workload in read:
        if (node.text(), workload.generation) in phases:  # as a prefill is when `context` is swept
            continue
        with reported_at(node.place):
            items = with_network(workload.items, run_mode)
        swept = {name: size for name, size in dims.items() if any(d[name] != size for d in sweep)}
        if workload.generation:
            phases.add((node.text(), workload.generation))
            swept = {name: size for name, size in swept.items() if name in workload.dimensions}
        note = note_ignored_dims(dims, (each for *_, each in read))
        yield as_workload(Entry(items, axes_in(nodes), place), workload, swept, note)


def _workloads(node: Node, dims: Dims, inputs: str | None) -> list[Workload]:
    if node.key == "suite":
        return [suites.read_suite(node.value(choice(*suites.NAMES)), dims)]
    name, folder = node.text(), _folder_of(node)
    if not names_a_source(name, folder):
        raise BadInput(f"there is no file {shorten(name)}", node.place)
    return read_workloads(name, node.place, folder, dims, inputs)


def _folder_of(node: Node) -> Path:
    return Path(node.place.source).parent


def _dims(nodes: Mapping[str, Node]) -> list[Dims]:
    """Each combination of the sizes that `dims` lists."""
    named = nodes["dims"].mapping() if "dims" in nodes else {}
    sizes = [[item.value(whole(0)) for item in node.items()] for node in named.values()]
    if math.prod(map(len, sizes)) > _MOST_READINGS:
        raise BadInput(
            f"dims is past the limit of {_MOST_READINGS} combinations", nodes["dims"].place
        )
    return [dict(zip(named, values, strict=True)) for values in product(*sizes)]


def _typed_items(nodes: Mapping[str, Node], place: Place) -> list[SourceLayer]:
    """One layer for each combination of the entry's lists."""
    axes = [name for name in PARSERS if name not in WEIGHT_AXES]
    keys = {key: node.items() for key, node in nodes.items() if key not in (*axes, "n")}
    refuse_too_many(math.prod(map(len, keys.values())), place)
    items: dict[SourceLayer, None] = {}
    for kind in (node.value(layer_type) for node in keys.pop("type")):
        refuse_unknown(nodes, kind.kind, [*kind.spellings(), "type", "name", "propagation", *axes])
        for values in product(*keys.values()):
            texts, places = {v.key: v.text() for v in values}, {v.key: v.place for v in values}
            items[make_source_layer(kind, texts, place, places)] = None
    return list(items)
