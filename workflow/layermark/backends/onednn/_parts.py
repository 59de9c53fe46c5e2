"""Joining a tensor's parts and cutting it into them: each is the other's backward pass."""

from layermark.backends.onednn._plan import Plan, Steps
from layermark.backends.onednn._planner import Planner, several_sources
from layermark.core.errors import Unsupported
from layermark.layers._several import Parted


def join(layer: Parted, planner: Planner) -> Plan:
    stem, result = planner.ends
    parts = layer.named_parts(stem)
    sources = [planner.memory(shape) for shape in parts.values()]
    whole = planner.memory(layer.whole_shape)
    arguments = (planner.engine, whole, len(parts), layer.axis_index, sources)
    return Plan("concat", arguments, names=several_sources(parts) | {"DST": result})


def cut(layer: Parted, planner: Planner) -> Steps:
    """A reorder for each part, from a window on the whole."""
    if layer.axis == "c" and any(map(planner.pads, layer.part_sizes[:-1])):
        raise Unsupported("oneDNN cannot cut a tensor inside a block of channels")
    source, stem = planner.ends
    whole, corner, reorders = planner.memory(layer.whole_shape), [0] * len(layer.input_shape), []
    for name, shape in layer.named_parts(stem).items():
        window = planner.window(whole, shape, corner)
        reorders.append(planner.reorder((source, window), (name, planner.memory(shape))))
        corner[layer.axis_index] += shape[layer.axis_index]
    return Steps(reorders, {source: whole})
