"""AMD's MIOpen, with rocBLAS for matrix products."""

from dataclasses import replace

from layermark.backends.base import Backend
from layermark.backends.gpu import Gpu
from layermark.backends.gpu_platforms import ROCM
from layermark.backends.kernel import Candidate, Request
from layermark.backends.miopen._bench import Bench
from layermark.backends.miopen._libraries import Libraries
from layermark.core.axes import Layout, Precision
from layermark.core.errors import Unsupported


class MiOpen(Backend):
    device_type = Gpu
    device: Gpu

    def __init__(self, ordinal: int = 0) -> None:
        self.device = Gpu(ordinal, ROCM)
        self._native = Libraries(self.device)
        self.libraries = self._native.versions | self.device.libraries

    def candidates(self, request: Request) -> list[Candidate]:
        case = request.case
        if case.precision is Precision.TF32:
            raise Unsupported("this backend has no tf32, which ROCm 7.0's MIOpen lacks")
        if case.precision is Precision.INT8:
            raise Unsupported("this backend has no int8")
        if any(spec.size >= 2**31 for spec in (case.inputs | case.outputs).values()):
            raise Unsupported("most of MIOpen's kernels stop short of 2^31 elements")
        if case.layout is Layout.ANY:  # on many cards, only naive solvers take channels last
            request = replace(request, case=replace(case, layout=Layout.NCHW))
        module = self.layer_module(case)
        return Bench(self._native, request).candidates(module.prepare)


BACKEND = MiOpen
