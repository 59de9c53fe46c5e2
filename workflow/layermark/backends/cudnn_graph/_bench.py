"""One case laid out on the GPU, and a candidate for each plan of each of its forms."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial

import numpy as np

from layermark.backends._shared.gpu_tensors import GpuTensors
from layermark.backends.cudnn_graph._frontend import Frontend
from layermark.backends.cudnn_graph._graph import Formulation, Graph, View
from layermark.backends.cudnn_graph._plans import ExecutionPlan, list_plans
from layermark.backends.kernel import Allowance, Candidate, Kernel, Request
from layermark.core.errors import Unsupported
from layermark.core.tensors import Spec
from layermark.devices.base import Launch, in_turn

_CONSTANTS = {"zeros": 0, "ones": 1}

ListedPlans = dict[str, list[ExecutionPlan]]  # by the `repr` of their graph


class GraphBench:
    def __init__(self, frontend: Frontend, request: Request, listed: ListedPlans) -> None:
        self._frontend, self._request, self._listed = frontend, request, listed
        if request.case.precision.is_quantised:
            raise Unsupported("this backend has no int8; cudnn has")
        self.tensors = GpuTensors(frontend.gpu, request)
        if self.tensors.in_other_layout:
            raise Unsupported(
                "this backend converts no layouts, and a matmul's neighbours need nchw"
            )
        self.mode, self.layout = request.case.mode, self.tensors.layout
        self.precision = request.case.precision

    def candidates(self, forms: Sequence[Formulation]) -> list[Candidate]:
        offered, refusals = [], []
        for form in forms:
            try:
                offered += self._candidates(form)
            except Unsupported as refusal:
                refusals.append(str(refusal))
        if not offered:
            raise Unsupported(refusals[0])
        return sorted(offered, key=lambda each: each.is_reference)

    def _plans(self, graph: Graph) -> list[ExecutionPlan]:
        if (key := repr(graph)) not in self._listed:
            self._listed[key] = list_plans(self._frontend, graph, self.precision)
        return self._listed[key]

    def _candidates(self, form: Formulation) -> list[Candidate]:
        plans = self._plans(form.graph)
        sequel = [self._favourite(form.sequel)] if form.sequel else []
        prelude = self._favourite(form.prelude) if form.prelude else None

        # The direct convolution. Among others it races, for it can win a small depthwise case.
        is_fallback = [plan.tag for plan in plans] == ["eng0"] and form.graph.convolves
        flags = ("reference_kernel",) if is_fallback else ()

        def candidate(*steps: ExecutionPlan) -> Candidate:
            name, needs = form.name.format(steps[0].name), max(s.workspace_bytes for s in steps)
            build = partial(self._build, name, prelude, steps, flags)
            return Candidate(name, build, steps[0].engine, needs, is_fallback)

        return [candidate(plan, *sequel) for plan in plans]

    def _favourite(self, graph: Graph) -> ExecutionPlan:
        """cuDNN's, among those within the limit if any is."""
        return min(self._plans(graph), key=lambda plan: self._is_too_much(plan.workspace_bytes))

    def _is_too_much(self, workspace_bytes: int) -> bool:
        limit = self._request.options.workspace_limit
        return limit is not None and workspace_bytes > limit

    def _build(
        self,
        name: str,
        prelude: ExecutionPlan | None,
        steps: Sequence[ExecutionPlan],
        flags: tuple[str, ...],
        cleanup: ExitStack,
    ) -> Kernel:
        size = max(step.build() for step in steps)
        if self._is_too_much(size):  # the frontend's own share shows only now
            raise Unsupported(f"{name} needs {size} bytes of workspace, which is past the limit")
        if prelude:
            self._launch([prelude], prelude.build(), cleanup)()
        run, outputs = self._launch(steps, size, cleanup), self.tensors.outputs
        deterministic = all(step.is_deterministic for step in steps)
        allowance = Allowance.WINOGRAD_LARGE_TILES if steps[0].large_tile else None
        return Kernel(
            run, outputs, name, size, flags, deterministic=deterministic, allowance=allowance
        )

    def _launch(
        self, steps: Sequence[ExecutionPlan], workspace_bytes: int, cleanup: ExitStack
    ) -> Launch:
        workspace = self._frontend.gpu.allocate(workspace_bytes, cleanup)
        return in_turn(*(s.bind(map(self._address, s.graph.views), workspace) for s in steps))

    def _address(self, view: View) -> int:
        if view.name not in self.tensors:
            tensor = self.tensors.add(view.name, Spec(view.shape, format=view.format))
            tensor.write(np.full(view.shape, _CONSTANTS.get(view.name, np.nan), np.float32))
        return self.tensors[view.name].address
