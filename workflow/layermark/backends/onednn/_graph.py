"""oneDNN's graph API, which fuses several operations into one kernel, called a partition."""

import ctypes
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import numpy as np

from layermark.backends.onednn._api import LogicalTensor
from layermark.backends.onednn._engine import Engine, data_type
from layermark.backends.onednn._plan import Plan
from layermark.backends.onednn._primitive import Operand
from layermark.core.errors import Unsupported
from layermark.core.tensors import Shape
from layermark.devices.base import Launch
from layermark.devices.native import OUT


class GraphTensor(NamedTuple):
    """A row-major tensor."""

    name: str
    shape: Shape
    dtype: np.dtype[Any]


class Node(NamedTuple):
    kind: str  # as in dnnl_graph_op_*
    inputs: Sequence[GraphTensor]
    output: GraphTensor
    attributes: Mapping[str, bool | int] = {}  # as in dnnl_graph_op_attr_*


@dataclass(frozen=True)
class GraphPlan(Plan):
    """Its `arguments` are nodes. The last one's output is the only tensor that it stores."""


class Partition:
    """A compiled graph. A program uses it as it does a `Primitive`."""

    forward = None
    is_reference = False

    def __init__(self, engine: Engine, plan: GraphPlan, cleanup: ExitStack) -> None:
        self._engine, self._cleanup, self.plan = engine, cleanup, plan
        self.name = f"graph:{plan.primitive}"
        nodes = cast(Sequence[Node], plan.arguments)
        tensors = {each.name: each for node in nodes for each in (*node.inputs, node.output)}
        self._logical = {
            name: self._describe(each, number)
            for number, (name, each) in enumerate(tensors.items())
        }
        computed = [node.output.name for node in nodes]
        self._inputs, self._output = (
            [name for name in tensors if name not in computed],
            computed[-1],
        )
        self._compiled = self._compile(self._fuse(nodes))
        self._logical["scratchpad"] = scratchpad = LogicalTensor()
        query = "dnnl_graph_compiled_partition_get_scratchpad_logical_tensor"
        engine.dnnl(query, self._compiled, ctypes.byref(scratchpad))
        size = engine.dnnl("dnnl_graph_logical_tensor_get_mem_size", ctypes.byref(scratchpad), OUT)
        stored = {name: tensors[name] for name in (*self._inputs, self._output)}
        stored["SCRATCHPAD"] = GraphTensor("scratchpad", (max(size, 1),), np.dtype(np.uint8))
        self.operands = {
            role: Operand(name, engine.describe(shape, dtype, "plain", cleanup))
            for role, (name, shape, dtype) in stored.items()
        }

    def _create(self, kind: str, *arguments: object, variant: str = "") -> int:
        function = f"dnnl_graph_{kind}_create{variant}"
        return self._engine.create(f"graph_{kind}", function, *arguments, cleanup=self._cleanup)

    def _describe(self, tensor: GraphTensor, number: int) -> LogicalTensor:
        logical = LogicalTensor()
        self._engine.dnnl(
            "dnnl_graph_logical_tensor_init_with_dims",
            *(ctypes.byref(logical), number, data_type(tensor.dtype)),
            *(len(tensor.shape), tensor.shape),
            *("dnnl_graph_layout_type_strided", "dnnl_graph_tensor_property_variable"),
        )
        return logical

    def _operation(self, node: Node, number: int) -> int:
        dnnl = self._engine.dnnl
        operation = self._create("op", number, f"dnnl_graph_op_{node.kind}", node.kind.encode())
        for each in node.inputs:
            dnnl("dnnl_graph_op_add_input", operation, ctypes.byref(self._logical[each.name]))
        dnnl("dnnl_graph_op_add_output", operation, ctypes.byref(self._logical[node.output.name]))
        for name, value in node.attributes.items():
            setter = f"dnnl_graph_op_set_attr_{'bool' if isinstance(value, bool) else 's64'}"
            dnnl(setter, operation, f"dnnl_graph_op_attr_{name}", [value], 1)
        return operation

    def _fuse(self, nodes: Sequence[Node]) -> int:
        dnnl, strict = self._engine.dnnl, "dnnl_fpmath_mode_strict"
        graph = self._create("graph", "dnnl_cpu", strict, variant="_with_fpmath_mode")
        for number, node in enumerate(nodes):
            dnnl("dnnl_graph_add_op", graph, self._operation(node, number))
        dnnl("dnnl_graph_graph_finalize", graph)
        dnnl("dnnl_graph_graph_filter", graph, "dnnl_graph_partition_policy_fusion")
        if dnnl("dnnl_graph_graph_get_partition_num", graph, OUT) != 1:
            raise Unsupported(f"oneDNN does not fuse this {self.plan.primitive} into one kernel")
        partition: int = dnnl("dnnl_graph_graph_get_partitions", graph, 1, OUT)
        self._cleanup.callback(dnnl, "dnnl_graph_partition_destroy", partition)
        if not dnnl("dnnl_graph_partition_is_supported", partition, OUT):
            raise Unsupported(
                f"oneDNN has no fused {self.plan.primitive} for this case on this CPU"
            )
        return partition

    def _compile(self, partition: int) -> int:
        dnnl, compiled = self._engine.dnnl, self._create("compiled_partition", partition)
        dnnl(
            "dnnl_graph_set_compiled_partition_cache_capacity", 0
        )  # or memory grows with each case
        *inputs, output = (
            ctypes.addressof(self._logical[n]) for n in (*self._inputs, self._output)
        )
        ends = (len(inputs), inputs, 1, [output])
        dnnl("dnnl_graph_partition_compile", partition, compiled, *ends, self._engine.handle)
        return compiled

    def advance(self) -> None:
        raise Unsupported("a partition has one implementation")

    def launcher(self, memories: Mapping[str, int]) -> Launch:
        """Its call, on the memories of `operands`, by role."""
        engine = self._engine

        def tensor(role: str) -> int:
            address = engine.dnnl("dnnl_memory_get_data_handle", memories[role], OUT)
            logical = ctypes.byref(self._logical[self.operands[role].name])
            return self._create("tensor", logical, engine.handle, address)

        inputs = list(map(tensor, self._inputs))
        ends = (len(inputs), inputs, 1, [tensor(self._output)], tensor("SCRATCHPAD"))
        return engine.on_stream("dnnl_graph_compiled_partition_execute_v2", self._compiled, *ends)
