"""The layers of a PyTorch model, and the passes that each of them needs."""

import math
from collections import Counter
from dataclasses import replace
from functools import partial

from layermark.core.axes import Mode
from layermark.core.errors import Unsupported
from layermark.runtimes import TorchModel
from layermark.runtimes.pytorch import load, running_users_code
from layermark.workloads.readers.model_layers import ModelLayers, with_other_batch
from layermark.workloads.readers.pytorch_calls import draft_of
from layermark.workloads.readers.pytorch_calls.call import Call
from layermark.workloads.readers.pytorch_trace import Trace, trace_of
from layermark.workloads.source_layer import Node, SourceLayer
from layermark.workloads.workload import Workload


def read_model(model: TorchModel, workload: Workload) -> None:
    loaded = load(model)
    with running_users_code(model):
        trace = trace_of(loaded)
    workload.model, workload.dimensions = model, [name.lower() for name in loaded.dimensions]
    workload.parameters = sum(each.numel() for each in loaded.module.parameters())
    is_training = _is_training(trace) if loaded.is_exported else loaded.module.training
    learning, layers = _reached_by_gradient(trace), ModelLayers(workload)
    for position, (call, name) in enumerate(zip(trace.calls, _names(trace), strict=True)):
        node, reads = Node(call.module, call.operator), [each.writer for each in call.operands]
        with layers.reading(call.name, [node], reads, [position]) as add:
            draft = draft_of(call)
            item = draft.item(workload, name)
            if math.prod(ours := item.layer.output_shape) != call.result.size:
                theirs = call.result.shape
                raise Unsupported(f"its output is {theirs} to PyTorch, but {ours} to Layermark")
            item = _with_passes(item, call, position in learning, is_training)
            # What works on weights alone is the same at every batch size.
            own_batch = trace.batch if call.result.follows_input else None
            add(draft, replace(item, scaling=partial(with_other_batch, item, own_batch, workload)))


def _names(trace: Trace) -> list[str]:
    """A call is named after its module. Its operator is added where the module has several."""
    paths = {call.module for call in trace.calls}
    parents = {path[:at] for path in paths for at, mark in enumerate(path) if mark == "."} | {""}
    operators = Counter(module for module, _ in {(c.module, c.name) for c in trace.calls})
    return [
        f"{call.module}.{call.name}".lstrip(".")
        if call.module in parents or operators[call.module] > 1
        else call.module
        for call in trace.calls
    ]


def _is_training(trace: Trace) -> bool:
    """An exported program shows its mode only in its dropouts and batch norms."""
    return any(call.get("train") or call.get("training") for call in trace.calls)


def _reached_by_gradient(trace: Trace) -> set[int]:
    """The positions of the calls that a backward pass from the model's outputs runs through."""
    reached = {each.writer for each in trace.results if each.needs_gradient}
    for position in reversed(range(len(trace.calls))):
        if position in reached:
            reached |= {o.writer for o in trace.calls[position].operands if o.needs_gradient}
    return {position for position in reached if position is not None}


def _with_passes(item: SourceLayer, call: Call, learns: bool, is_training: bool) -> SourceLayer:
    needs_data, needs_weights = learns, False
    if Mode.BACKWARD_WEIGHTS in item.layer.modes:
        needs_data, needs_weights = (learns and each.needs_gradient for each in call.factors)
    item = replace(item, propagation=needs_data, is_frozen=not needs_weights)
    wanted = [Mode.FORWARD, Mode.BACKWARD] if is_training else [Mode.INFERENCE]
    return replace(item, modes=tuple(item.passes(wanted)))
