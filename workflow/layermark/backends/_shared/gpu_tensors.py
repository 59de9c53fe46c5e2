"""A case's tensors on a GPU."""

import math
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from layermark.backends.kernel import Request
from layermark.core.axes import Layout, Precision
from layermark.core.errors import Unsupported
from layermark.core.tensors import Array, Role, Shape, Spec
from layermark.devices.base import Launch
from layermark.devices.gpu import Gpu


@dataclass(frozen=True)
class GpuTensor:
    """Bytes on the device. Types and layouts are converted on the host."""

    gpu: Gpu
    address: int
    shape: Shape
    dtype: np.dtype[Any]
    layout: Layout

    @property
    def size_bytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def stored_shape(self) -> Shape:
        """From the outermost axis in memory to the innermost."""
        return tuple(self.shape[axis] for axis in self.layout.order(len(self.shape)))

    def reshaped(self, *shape: int) -> "GpuTensor":
        """The same memory, row-major."""
        return replace(self, shape=shape, layout=Layout.NCHW)

    def around(self, axis: int) -> "GpuTensor":
        """The same memory in NCHW, with `axis` as its channels."""
        stored, at = self.stored_shape, self.layout.order(len(self.shape)).index(axis)
        return self.reshaped(math.prod(stored[:at]), stored[at], math.prod(stored[at + 1 :]), 1)

    def is_in(self, layout: Layout) -> bool:
        """Layouts do not differ where there is one channel, or one pixel."""
        return layout is self.layout or 1 in (self.shape[1], math.prod(self.shape[2:]))

    def write(self, array: Array) -> None:
        stored = np.ascontiguousarray(array.transpose(self.layout.order(array.ndim)), self.dtype)
        direction = self.gpu.runtime.memcpyHostToDevice
        self.gpu.transfer(self.address, stored.ctypes.data, self.size_bytes, direction)

    def read(self) -> Array:
        stored = np.empty(self.stored_shape, self.dtype)
        direction = self.gpu.runtime.memcpyDeviceToHost
        self.gpu.transfer(stored.ctypes.data, self.address, self.size_bytes, direction)
        return stored.transpose(np.argsort(self.layout.order(stored.ndim)))

    def poison(self) -> None:
        self.fill(0xFF)

    def fill(self, byte: int) -> None:
        self.gpu.runtime.memsetAsync(self.address, byte, self.size_bytes, self.gpu.stream.ptr)


class GpuTensors(dict[str, GpuTensor]):
    """Those of a request by name, with the inputs filled. Libraries draw their own masks."""

    def __init__(self, gpu: Gpu, request: Request) -> None:
        self._gpu, self._request, case = gpu, request, request.case
        self.layout = case.stored_layout
        specs = case.outputs | case.inputs
        if Layout.NC1HWC0 in map(case.layout_of, specs.values()):
            raise Unsupported("this library has no nc1hwc0")
        if self.layout is Layout.ANY:  # tensor cores want channels last
            self.layout = Layout.NCHW if case.precision is Precision.F32 else Layout.NHWC
        # Each of these gets a twin in this case's layout, which the backend has to fill.
        self.in_other_layout: dict[str, GpuTensor] = {}
        for name, tensor in cast(dict[str, GpuTensor], request.shared).items():
            if tensor.is_in(layout := specs[name].fixed_layout or self.layout):
                self[name] = replace(tensor, layout=layout)
            else:
                self.in_other_layout[name] = tensor
        for name, spec in specs.items():
            if spec.role is not Role.MASK and name not in self:
                self.add(name, spec)
                if name in request.inputs:
                    self[name].write(request.inputs[name])

    def add(self, name: str, spec: Spec) -> GpuTensor:
        """Allocate a tensor, unless the case already has it."""
        if name not in self:
            precision = self._request.case.precision
            address = self._gpu.allocate(spec.least_bytes(precision), self._request.cleanup)
            dtype, layout = spec.dtype(precision), spec.fixed_layout or self.layout
            self[name] = GpuTensor(self._gpu, address, spec.shape, dtype, layout)
        return self[name]

    @property
    def outputs(self) -> dict[str, GpuTensor]:
        return {name: self[name] for name in self._request.case.outputs}

    @property
    def ends(self) -> tuple[GpuTensor, GpuTensor]:
        """The data that the pass reads, and that which it writes."""
        source, target = ("dy", "dx") if self._request.case.mode.is_backward else ("x", "y")
        return self[source], self[target]

    def copier(self) -> Launch:
        """The pass of a layer that changes nothing."""
        source, target = self.ends
        if not source.is_in(target.layout):
            raise Unsupported("this backend converts no layouts")
        return self._gpu.copier(target.address, source.address, source.size_bytes)
