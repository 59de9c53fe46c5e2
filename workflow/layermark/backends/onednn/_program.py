"""From plans to a kernel: the primitives, their memories, and the forward pass that they need."""

from collections.abc import Mapping
from contextlib import ExitStack
from itertools import groupby
from typing import cast

from layermark.backends.kernel import Kernel, Request
from layermark.backends.onednn._engine import Engine
from layermark.backends.onednn._graph import GraphPlan, Partition
from layermark.backends.onednn._memory import Memory, OutputMemory, unchanged
from layermark.backends.onednn._plan import Plan, Steps
from layermark.backends.onednn._primitive import Primitive
from layermark.devices.base import Launch, in_turn

_LEFT_BY_FORWARD = {"DST", "MEAN", "VARIANCE", "WORKSPACE"}


class Program:
    """The primitives of one pass."""

    def __init__(
        self, engine: Engine, planned: Plan | Steps, request: Request, cleanup: ExitStack
    ) -> None:
        self._engine, self._request, self._cleanup = engine, request, cleanup
        self._steps = planned if isinstance(planned, Steps) else Steps([planned])
        self._timed = [
            Partition(engine, plan, cleanup)
            if isinstance(plan, GraphPlan)
            else Primitive(engine, plan, cleanup)
            for plan in self._steps.timed
        ]

    def advance(self) -> None:
        """Choose the first primitive's next implementation; raises `Unsupported` after the last."""
        self._timed[0].advance()

    @property
    def name(self) -> str:
        if len(self._timed) == 1:
            return self._timed[0].name
        names = (f"{each.plan.primitive}:{each.name}" for each in self._timed)
        runs = ((name, len(list(equal))) for name, equal in groupby(names))
        return " + ".join(name + f" x{count}" * (count > 1) for name, count in runs)

    @property
    def is_reference(self) -> bool:
        return any(each.is_reference for each in self._timed)

    @property
    def tensors(self) -> dict[str, int]:
        """How each tensor that it reads or writes is stored, by name."""
        wanted = dict(operand for each in self._timed for operand in each.operands.values())
        return wanted | dict(self._steps.stored)

    @property
    def workspace_bytes(self) -> int:
        """The library's own, and what one primitive leaves for another."""
        case, stored = self._request.case, self._steps.stored
        weights = (each.names.get("WEIGHTS") for each in self._steps.timed if each.quantizers)
        between = [stored[name] for name in stored.keys() - {*case.inputs, *case.outputs, *weights}]
        own = [
            operand.descriptor
            for each in self._timed
            for role, operand in each.operands.items()
            if role in ("WORKSPACE", "SCRATCHPAD")
        ]
        return sum(map(self._engine.size, (*own, *between)))

    def kernel(self, label: str, tag: str) -> Kernel:
        request, case, last = self._request, self._request.case, self._steps.timed[-1]
        wanted, memories = self.tensors, dict[str, Memory]()
        reorders: list[Launch] = []
        for name in wanted.keys() & request.shared.keys():
            earlier = cast(OutputMemory, request.shared[name])
            memories[name], needed = earlier.handed_on(wanted[name], tag, self._cleanup)
            reorders += needed
        for plan in self._steps.beforehand:
            self._load(Primitive(self._engine, plan, self._cleanup), memories)()
        launches = [self._load(each, memories) for each in self._timed]
        outputs = {
            name: OutputMemory(
                memories[name],
                spec.shape,
                spec.dtype(case.precision),
                last.views.get(name, unchanged),
                last.finish.get(name, unchanged),
                tag,
            )
            for name, spec in case.outputs.items()
            if name in memories
        }
        flags = ("reference_kernel",) * self.is_reference + ("reorders",) * len(reorders)
        flags += self._steps.flags
        return Kernel(in_turn(*reorders, *launches), outputs, label, self.workspace_bytes, flags)

    def _load(self, primitive: Primitive | Partition, memories: dict[str, Memory]) -> Launch:
        """Its call. The tensors that `memories` lacks are added to it."""
        engine, cleanup, operands = self._engine, self._cleanup, primitive.operands
        memories.pop("scratchpad", None)  # each primitive has its own
        memories |= self._left_by_forward(primitive, memories)
        handles = {}
        for role, (name, descriptor) in operands.items():
            if name not in memories:
                memories[name] = Memory(engine, self._steps.stored.get(name, descriptor), cleanup)
                self._fill(memories[name], name, primitive.plan)
            offset = primitive.plan.offsets.get(role, 0)
            handles[role] = memories[name].seen_as(descriptor, cleanup, offset).handle
        return primitive.launcher(handles)

    def _left_by_forward(
        self, primitive: Primitive | Partition, present: Mapping[str, Memory]
    ) -> dict[str, Memory]:
        lacking = {r: name for r, (name, _) in primitive.operands.items() if name not in present}
        if not (primitive.forward and (needed := _LEFT_BY_FORWARD & lacking.keys())):
            return {}
        left: dict[str, Memory] = {}
        self._load(primitive.forward, left)()
        return {lacking[role]: left[primitive.forward.operands[role].name] for role in needed}

    def _fill(self, memory: Memory, name: str, plan: Plan) -> None:
        if name in (values := {**self._request.inputs, **plan.constants}):
            memory.write(plan.views.get(name, unchanged)(values[name]))
