"""Standing in for what cuDNN does only with a GPU. The graphs stay those of the real frontend."""

import ctypes
from typing import NamedTuple

from tests.cuda.fake.cupy._machine import machine
from tests.cuda.host_arrays import check_buffer
from tests.cudnn_graph.arithmetic import compute, describe


class Engine(NamedTuple):
    tag: str
    notes: tuple[str, ...]
    workspace_bytes: int
    microseconds: int


# So slow that a race takes one sample of each.
ENGINES = (
    Engine("eng7_k2=1", ("TENSOR_CORE",), 256, 20_000),
    Engine("eng4", ("WINOGRAD_TILE_6x6",), 512, 40_000),
    Engine("eng2_k2=0", ("NONDETERMINISTIC", "REDUCED_PRECISION_REDUCTION"), 0, 10_000),
    Engine("eng0", (), 0, 90_000),
)


def planning_for_h100(cudnn, test_data):
    """The frontend's constructor of graphs, with the description of a card for the handle."""
    real = cudnn.pygraph
    card = cudnn.create_device_properties((test_data / "h100-device.json").read_text())
    return lambda handle, **types: real(device_property=card, **types)


def engines_for(description):
    """Precompiled engines know a few patterns. The generated ones want several channels, last."""
    kinds = [node.get("mode", node["tag"]) for node in description["nodes"]]
    patterns = (["CONV_FPROP", "ADD", "RELU_FWD"][: len(kinds)], ["CONV_DGRAD"], ["CONV_WGRAD"])
    if kinds in patterns:
        return ENGINES
    if "NORM" in kinds[0] or "SDPA" in kinds[0]:
        return ENGINES[:1]
    tensors = description["tensors"].values()
    images = [each for each in tensors if len(each["dim"]) >= 4 and not each["is_pass_by_value"]]
    return ENGINES[:1] if all(t["stride"][1] == 1 < t["dim"][1] for t in images) else ()


def install(cudnn, monkeypatch):
    new_graph, set_stream, streams = cudnn.pygraph, cudnn.set_stream, {}

    def remember(handle, stream):
        set_stream(handle, stream)
        streams[handle] = stream

    monkeypatch.setattr(cudnn, "set_stream", remember)
    refusal = cudnn.cudnnGraphNotSupportedError
    monkeypatch.setattr(cudnn, "pygraph", lambda **k: Graph(new_graph(**k), refusal, streams))


class Graph:
    """The frontend's graph, but for its plans."""

    def __init__(self, real, refusal, streams):
        self._real, self._refusal, self._streams = real, refusal, streams
        self._barred, self._limit, self._built = set(), float("inf"), set()

    def __getattr__(self, name):
        return getattr(self._real, name)

    def create_execution_plans(self, modes):
        self._description = describe(self._real)
        self._plans = engines_for(self._description) * len(modes)
        if not self._plans:
            raise self._refusal("No valid engine configs")

    def get_execution_plan_count(self):
        return len(self._plans)

    def get_plan_name_at_index(self, index):
        return self._plans[index].tag

    def deselect_numeric_notes(self, notes):
        self._barred |= {note.name for note in notes}

    def deselect_workspace_greater_than(self, limit):
        self._limit = limit

    def build_plan_at_index(self, index):
        plan = self._plans[index]
        if self._barred & set(plan.notes):
            raise self._refusal("Deselecting execution plan")
        if plan.workspace_bytes > self._limit:
            raise self._refusal(f"workspace violation. Requires {plan.workspace_bytes}")
        self._built.add(index)

    def get_workspace_size_plan_at_index(self, index):
        assert index in self._built
        return self._plans[index].workspace_bytes

    def execute_plan_at_index(self, tensor_to_device_buffer, workspace, index, handle):
        plan = self._plans[index]
        if size := self.get_workspace_size_plan_at_index(index):
            check_buffer(workspace, size)

        def work():
            ctypes.memset(workspace, 0xFF, size)
            compute(self._description, tensor_to_device_buffer, "TENSOR_CORE" in plan.notes)

        machine.submit(self._streams[handle], plan.tag, plan.microseconds, work)
