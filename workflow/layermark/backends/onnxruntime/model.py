"""A whole ONNX model, under ONNX Runtime's default settings unless its recipe changes one."""

import json
import os
from collections import defaultdict
from contextlib import chdir
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnx
import onnxruntime

from layermark.backends.onnxruntime import PROVIDERS
from layermark.core.case import Run
from layermark.core.errors import Unsupported
from layermark.core.values import digest
from layermark.devices.gpu import Gpu
from layermark.devices.host import Host, pinning_order
from layermark.layers._model import WholeModel
from layermark.runtimes.onnx_runtime import (
    data_inputs,
    example_inputs,
    load_graph,
    node_name,
    session,
    size_names,
)
from layermark.runtimes.recipe import (
    WHOLE_CALL,
    ModelInput,
    Profile,
    ProfileEntry,
    Recipe,
    RunningModel,
    onnx_from_json,
)

_CONTAINERS = ("If", "Loop", "Scan")  # the profile lists the nodes inside them too
_KERNEL_TIME = "_kernel_time"

Nodes = tuple[tuple[str, str], ...]


class Running(RunningModel):
    """A recipe sees the session's `path`, `options` and `provider_options`, and `inputs`."""

    def __init__(self, layer: WholeModel, recipe: Recipe, run: Run, device: Host | Gpu) -> None:
        self._model, self._recipe = onnx_from_json(layer.source), recipe
        self._threads, self._folder, self._device = run.options.threads, layer.folder, device
        self.has_tf32 = isinstance(device, Gpu) and device.capability >= (8, 0)
        allowed = os.sched_getaffinity(0)
        self._cpus = [cpu for cpu in pinning_order() if cpu in allowed]
        self._graph = load_graph(self._model)
        self._given = example_inputs(self._model, self._graph, layer.n)
        self.inputs = [
            ModelInput(each.name, str(self._given[each.name].dtype), layer.n * is_batched)
            for each in data_inputs(self._graph)
            for is_batched in [any(s in self._model.batch_names for s in size_names(each)[:1])]
        ]
        if recipe.converts:
            self._model = replace(self._model, path=self._converted())
            self._graph = load_graph(self._model)
        self._session, self._feed = self._started(onnxruntime.SessionOptions())
        results = self._session.run(None, self._feed)
        self.outputs = [each for each in results if isinstance(each, np.ndarray)]

    def _converted(self) -> Path:
        """The file that the recipe writes. Only the first round that needs it waits for that."""
        folder = Path(self._folder) / digest(*self._recipe.converts)
        if not (link := folder / "converted").exists():
            folder.mkdir(exist_ok=True)
            with chdir(folder):
                variables = {"path": str(self._model.path)}
                exec("\n".join(self._recipe.converts), variables)
            link.symlink_to(variables["path"])
        return link

    def _started(self, options: Any) -> tuple[Any, Any]:
        """A session and its inputs."""
        options.intra_op_num_threads = self._threads or 0
        on_card = {} if isinstance(self._device, Host) else {"device_id": self._device.ordinal}
        variables = {"options": options, "provider_options": on_card, "inputs": dict(self._given)}
        exec("\n".join(self._recipe.once), variables)
        self._place_threads(options)
        provider = PROVIDERS[self._device.kind]
        if on_card:
            onnxruntime.preload_dlls()  # CUDA and cuDNN, if they came in wheels
        started = session(self._model, self._graph, options, [(provider, on_card)])
        if provider not in started.get_providers():  # it would go on quietly on the CPU
            raise Unsupported(f"ONNX Runtime could not start its {provider}")
        started.disable_fallback()
        return started, variables["inputs"]

    def _place_threads(self, options: Any) -> None:
        """One to a core, as by default. Left free, they wake from a pause on the same core."""
        threads = options.intra_op_num_threads
        cpus = self._cpus if len(self._cpus) >= threads else pinning_order()
        if len(cpus) == threads > 1:
            numbers = ";".join(str(cpu + 1) for cpu in cpus[1:])  # which it counts from 1
            options.add_session_config_entry("session.intra_op_thread_affinities", numbers)
            cpus = cpus[:1]
        os.sched_setaffinity(0, cpus)

    def run(self) -> None:
        self._session.run(None, self._feed)

    def synchronise(self) -> None:
        """`run` has waited already, since it returns the outputs on the host."""

    def profiles(self, calls: int) -> list[Profile]:
        options = onnxruntime.SessionOptions()
        options.enable_profiling, options.optimized_model_filepath = True, "optimised.onnx"
        options.add_session_config_entry(
            "session.optimized_model_external_initializers_file_name", "weights"
        )
        with TemporaryDirectory(dir=self._folder) as folder, chdir(folder):
            profiled, feed = self._started(options)
            for _ in range(calls + 1):
                profiled.run(None, feed)
            events = json.loads(Path(profiled.end_profiling()).read_bytes())
            optimised = onnx.load(options.optimized_model_filepath, load_external_data=False)
        return profiles_of(events, origins_of(optimised.graph, self._graph.graph))[1:]


def profiles_of(events: list[dict[str, Any]], origins: dict[str, Nodes]) -> list[Profile]:
    """One for each call. A build that traces a card's kernels lists them after their node."""
    category = "Kernel" if any(event["cat"] == "Kernel" for event in events) else "Node"
    profiles: list[Profile] = [defaultdict(float)]
    entry = None
    for event in events:
        if event["name"] == "model_run":
            profiles[-1][WHOLE_CALL] = event["dur"]
            profiles.append(defaultdict(float))
        elif event["cat"] == "Node" and event["name"].endswith(_KERNEL_TIME):
            name = event["name"].removesuffix(_KERNEL_TIME)
            entry = ProfileEntry(event["args"]["op_name"], origins.get(name, ()))
        elif event["cat"] != "Kernel":
            continue
        if entry and event["cat"] == category and entry.operator not in _CONTAINERS:
            profiles[-1][entry] += event["dur"]
    return profiles[:-1]


def origins_of(optimised: onnx.GraphProto, original: onnx.GraphProto) -> dict[str, Nodes]:
    """The model's nodes behind each node that runs, which may be a fusion with a new name.

    Tensors keep their names. So a node stands for those from its outputs back to the tensors that
    other nodes write. Only a node in a blocked layout has new tensors, and is named after the old.
    """
    writers = {name: at for at, node in enumerate(original.node) for name in node.output}
    positions = {node_name(node, at): at for at, node in enumerate(original.node)}

    def written_by(node: onnx.NodeProto) -> list[str]:
        if node.op_type == "ReorderOutput":
            return []
        names = [*node.output, node.name.removesuffix("_nchwc").removesuffix("_bn")]
        own = original.node[positions[node.name]].output if node.name in positions else ()
        return [name for name in (*names, *own) if name and name in writers]

    written = {node.name: written_by(node) for node in optimised.node}
    kept = {name for names in written.values() for name in names}
    kept |= {tensor.name for tensor in optimised.initializer}
    origins = {}
    for name, tensors in written.items():
        found: set[int] = set()
        while tensors:
            if (at := writers.get(tensors.pop())) is not None and at not in found:
                found.add(at)
                tensors += (each for each in original.node[at].input if each and each not in kept)
        nodes = ((original.node[at], at) for at in sorted(found))
        origins[name] = tuple((node_name(node, at), str(node.op_type)) for node, at in nodes)
    return origins
