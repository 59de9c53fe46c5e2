"""From a plan to a kernel: the library's handle, its tensors, and conversions around its call."""

import math
from contextlib import ExitStack
from typing import Any, cast

import numpy as np

from layermark.backends.kernel import Kernel, Request
from layermark.backends.libxsmm._api import CONSTANTS, XSMM, DataLayout, function_of
from layermark.backends.libxsmm._copies import copy_calls
from layermark.backends.libxsmm._library import Xsmm
from layermark.backends.libxsmm._plan import HandlePlan
from layermark.backends.libxsmm._team import Region, calls
from layermark.backends.libxsmm._tensors import Buffer, Placement, Stored
from layermark.core.axes import Layout, Mode
from layermark.core.tensors import Array, Role
from layermark.devices.base import Launch

_ROLES = {
    "x": "REGULAR_INPUT",
    "y": "REGULAR_OUTPUT",
    "w": "REGULAR_FILTER",
    "b": "REGULAR_CHANNEL_BIAS",
    "dx": "GRADIENT_INPUT",
    "dy": "GRADIENT_OUTPUT",
    "dw": "GRADIENT_FILTER",
    "db": "GRADIENT_CHANNEL_BIAS",
    "mask": "POOLING_MASK",
}
_PASSES = {Mode.BACKWARD_DATA: "BWD", Mode.BACKWARD_WEIGHTS: "UPD"}
_MASK = np.dtype(np.int32)


class Handle:
    def __init__(self, xsmm: Xsmm, plan: HandlePlan, request: Request, cleanup: ExitStack) -> None:
        self._xsmm, self._plan, self._request, self._cleanup = xsmm, plan, request, cleanup
        case = request.case
        self._threads = request.options.threads or 1
        self._pass = _PASSES.get(case.mode, "FWD")
        # The x of pooling's backward pass serves only to make the mask.
        specs = {name: spec for name, spec in case.inputs.items() if spec.needed} | case.outputs
        self._specs = specs
        self._buffers: list[Buffer] = []  # the library holds only their addresses
        self._mask_cells = math.prod(case.layer.output_shape) * plan.has_mask
        types = dict.fromkeys(("datatype_in", "datatype_out"), f"DATATYPE_{case.precision.name}")
        fields = {**plan.fields, **types, "threads": self._threads}
        descriptor = XSMM.structs[f"libxsmm_dnn_{plan.family}_desc"](
            **{name: CONSTANTS[v] if isinstance(v, str) else v for name, v in fields.items()}
        )
        self._handle: int = xsmm.get(function_of(plan.family, "create"), descriptor)
        cleanup.callback(self._call, "destroy")
        self._placements = {name: self._placement(name) for name in specs}

    def _call(self, verb: str, *arguments: object) -> None:
        self._xsmm.call(function_of(self._plan.family, verb), self._handle, *arguments)

    def _get(self, verb: str, *arguments: object) -> Any:
        return self._xsmm.get(function_of(self._plan.family, verb), self._handle, *arguments)

    @property
    def _scratch_of(self) -> list[str]:
        return [f"LIBXSMM_DNN_COMPUTE_KIND_{self._pass}"] * (self._plan.family == "conv")

    @property
    def _scratch_bytes(self) -> int:
        return max(int(self._get("get_scratch_size", *self._scratch_of)), self._plan.least_scratch)

    @property
    def workspace_bytes(self) -> int:
        return self._scratch_bytes + self._mask_cells * _MASK.itemsize

    @property
    def implementation(self) -> str:
        return f"{self._plan.algorithm}:{self._xsmm.target}"

    def _layout(self, name: str) -> int:
        layout: int = self._get("create_tensor_datalayout", f"LIBXSMM_DNN_{_ROLES[name]}")
        self._cleanup.callback(self._xsmm.call, "libxsmm_dnn_destroy_tensor_datalayout", layout)
        return layout

    def _placement(self, name: str) -> Placement:
        if name in ("b", "db"):
            return Placement.plain(self._specs[name].shape)
        layout = DataLayout.from_address(self._layout(name))
        axes = "KCRS" if name in ("w", "dw") else "NCHW"
        placement = Placement.described(layout, axes, self._plan.halo(name))
        view = self._plan.views.get(name.removeprefix("d"))
        return view(placement) if view else placement

    def _outside(self, name: str) -> Placement | None:
        """Where the case or an earlier layer has this tensor, if not as the library needs it."""
        case, spec = self._request.case, self._specs[name]
        if earlier := self._request.shared.get(name):
            wanted = cast(Stored, earlier).placement
        elif spec.role is Role.DATA and case.layout is not Layout.ANY:
            wanted = Placement.plain(spec.shape, case.layout)
        else:
            return None
        return None if wanted.matches(self._placements[name]) else wanted

    @property
    def reorders(self) -> bool:
        return any(map(self._outside, self._specs))

    def kernel(self) -> Kernel:
        request, plan = self._request, self._plan
        self._bind_scratch()
        before, after, outputs = [], [], {}
        for name, spec in self._specs.items():
            dtype, outside = spec.dtype(request.case.precision), self._outside(name)
            earlier = cast(Stored | None, request.shared.get(name))
            own = earlier if earlier and not outside else Stored(self._placements[name], dtype)
            seen = earlier or (Stored(outside, dtype) if outside else own)
            self._bind(name, own.buffer)
            self._buffers.append(seen.buffer)
            if name not in request.inputs:
                outputs[name] = seen
                after += [copy_calls(self._xsmm, own, seen)] if outside else []
                continue
            if plan.family == "pooling" and own is not earlier:
                own.buffer.values[...] = np.inf  # so that a window that reads the halo shows
            if not earlier:
                seen.write(request.inputs[name])
            before += [copy_calls(self._xsmm, seen, own)] if outside else []
        if plan.has_mask:
            self._make_mask()
        flags = ("reference_kernel",) * plan.is_reference + ("reorders",) * bool(before or after)
        run = self._launcher(self._pass, before, after)
        return Kernel(run, outputs, self.implementation, self.workspace_bytes, flags)

    def _bind_scratch(self) -> None:
        scratch = Buffer(self._scratch_bytes, np.dtype(np.uint8))
        self._buffers.append(scratch)
        self._call("bind_scratch", *self._scratch_of, scratch.address)

    def _bind(self, name: str, buffer: Buffer) -> None:
        self._buffers.append(buffer)
        tensor = self._xsmm.get("libxsmm_dnn_link_tensor", self._layout(name), buffer.address)
        self._cleanup.callback(self._xsmm.call, "libxsmm_dnn_destroy_tensor", tensor)
        self._call("bind_tensor", tensor, f"LIBXSMM_DNN_{_ROLES[name]}")

    def _make_mask(self) -> None:
        """A backward pass reads the one that the library's own forward pass wrote."""
        self._bind("mask", Buffer(self._mask_cells, _MASK))
        if self._pass != "FWD":
            given = self._request.inputs["x"]
            x, y = (Stored(self._placement(name), given.dtype) for name in "xy")
            x.write(given)
            self._bind("x", x.buffer)
            self._bind("y", y.buffer)
            self._launcher("FWD", [], [])()

    def _launcher(self, kind: str, before: list[Array], after: list[Array]) -> Launch:
        xsmm, function = self._xsmm, function_of(self._plan.family, "execute_st")
        arguments = (self._handle, CONSTANTS[f"COMPUTE_KIND_{kind}"], 0, np.arange(self._threads))
        steps = [*before, calls(xsmm.address(function), *arguments), *after]
        region = Region(xsmm.team, steps, self._threads)
        status = region.result(len(before))

        def launch() -> None:
            region.run()
            if status.value:
                raise xsmm.failure(function, status.value)

        return launch
