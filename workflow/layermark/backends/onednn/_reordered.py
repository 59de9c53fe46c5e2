"""A kernel of another layout, with reorders before and after it inside the timed call.

This is how a framework calls oneDNN where the tensors' own layout has only a reference kernel.
"""

from contextlib import ExitStack
from dataclasses import replace
from typing import cast

import numpy as np

from layermark.backends.kernel import Kernel, Request
from layermark.backends.onednn._engine import Engine
from layermark.backends.onednn._memory import Memory, OutputMemory, unchanged
from layermark.backends.onednn._plan import Plan, Steps
from layermark.backends.onednn._planner import TAGS
from layermark.backends.onednn._program import Program
from layermark.core.tensors import Role, Spec
from layermark.devices.base import in_turn


class ReorderedProgram(Program):
    """Its plan is for one layout, and the case's data stays in the layout that was asked for."""

    def __init__(
        self, engine: Engine, planned: Plan | Steps, request: Request, cleanup: ExitStack
    ) -> None:
        super().__init__(engine, planned, request, cleanup)
        case, used = request.case, self.tensors
        self._asked = TAGS[case.stored_layout]
        specs = (case.inputs | case.outputs).items()
        self._data = {
            n: s for n, s in specs if s.role is Role.DATA and not s.fixed_layout and n in used
        }

    @property
    def name(self) -> str:
        return f"reorders+{super().name}"

    @property
    def workspace_bytes(self) -> int:
        copies = (self.tensors[name] for name in self._data)
        return super().workspace_bytes + sum(map(self._engine.size, copies))

    def kernel(self, label: str, tag: str) -> Kernel:
        # The inputs reach the primitive as an earlier layer's outputs would in a network.
        request, handed = self._request, dict(self._request.shared)
        for name in self._data.keys() & request.inputs.keys() - handed.keys():
            memory = Memory(self._engine, self._as_asked(self._data[name]), self._cleanup)
            handed[name] = self._tensor(name, memory)
            handed[name].write(request.inputs[name])
        self._request = replace(request, shared=handed)
        inner = super().kernel(label, tag)
        outputs, launches = dict(inner.outputs), [inner.run]
        for name in self._data.keys() & outputs.keys():
            own, wanted = cast(OutputMemory, outputs[name]), self._as_asked(self._data[name])
            memory, reorders = own.handed_on(wanted, self._asked, self._cleanup)
            outputs[name] = self._tensor(name, memory)
            launches += reorders
        return replace(inner, run=in_turn(*launches), outputs=outputs, flags=("reorders",))

    def _dtype(self, spec: Spec) -> np.dtype[np.generic]:
        return spec.dtype(self._request.case.precision)

    def _as_asked(self, spec: Spec) -> int:
        return self._engine.describe(spec.shape, self._dtype(spec), self._asked, self._cleanup)

    def _tensor(self, name: str, memory: Memory) -> OutputMemory:
        spec = self._data[name]
        return OutputMemory(
            memory, spec.shape, self._dtype(spec), unchanged, unchanged, self._asked
        )
