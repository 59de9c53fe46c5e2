"""The layers' references as kernels: the plain-array baseline of `numpy` and `cupy`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

import numpy as np

from layermark.backends._shared.blocking import blocked_shape, read_blocks, write_blocks
from layermark.backends.kernel import Kernel, Request
from layermark.core.axes import Layout, Precision
from layermark.core.errors import Unsupported
from layermark.core.tensors import Array, ArrayModule, Role, Spec, Table


@dataclass(frozen=True)
class _Tensor:
    array: Array
    xp: ArrayModule
    to_host: Callable[[Array], Array]
    blocked_channels: int | None = None

    @property
    def values(self) -> Array:
        if self.blocked_channels:
            return read_blocks(self.xp, self.array, self.blocked_channels)
        return self.array

    def store(self, values: Array) -> None:
        if self.blocked_channels:
            write_blocks(self.xp, self.array, values)
        else:
            self.array[...] = values

    def poison(self) -> None:
        self.array[...] = np.nan

    def read(self) -> Array:
        return self.to_host(self.values)

    def write(self, array: Array) -> None:
        self.store(self.xp.asarray(array))


def reference_kernel(
    xp: ArrayModule, to_host: Callable[[Array], Array], request: Request
) -> Kernel:
    """Stores in the case's precision and layout, and computes in float32. Temporaries are timed."""
    case = request.case
    if case.precision is Precision.TF32:
        raise Unsupported("plain arrays have no tf32")
    if request.options.workspace_limit is not None:
        raise Unsupported("plain arrays allocate as they go, and cannot keep to a workspace limit")

    def allocate(spec: Spec) -> _Tensor:
        layout, dtype = case.layout_of(spec), spec.dtype(case.precision)
        if layout is Layout.NC1HWC0:
            return _Tensor(xp.zeros(blocked_shape(spec.shape), dtype), xp, to_host, spec.shape[1])
        order = layout.order(len(spec.shape))
        stored = xp.empty([spec.shape[axis] for axis in order], dtype)
        return _Tensor(stored.transpose(tuple(map(order.index, range(len(order))))), xp, to_host)

    tensors = cast(dict[str, _Tensor], dict(request.shared))
    for name, spec in (case.outputs | case.inputs).items():
        if name not in tensors:
            tensors[name] = allocate(spec)
            if name in request.inputs:
                tensors[name].write(request.inputs[name])
    inputs = {name: tensors[name] for name in request.inputs}
    # Sums of integers are exact in float64, where BLAS can do them.
    working = np.float64 if case.precision.sum_format.is_integer else np.float32
    types = {n: np.int32 if s.role is Role.INDEX else working for n, s in case.inputs.items()}
    reference = case.definition.reference

    def converted(name: str, values: Array) -> Array:
        if name in case.tables:
            return Table(values, lambda part: part.astype(types[name], copy=False))
        return values.astype(types[name], copy=False)

    def run() -> None:
        given = {name: converted(name, each.values) for name, each in inputs.items()}
        for name, values in reference(xp, case.mode, given).items():
            tensors[name].store(values)

    outputs = {name: tensors[name] for name in case.outputs}
    flags = ("reorders",) if case.stored_layout is Layout.NC1HWC0 else ()
    return Kernel(run, outputs, "reference", flags=flags, capturable=False)
