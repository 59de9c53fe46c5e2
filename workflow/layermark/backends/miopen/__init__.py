"""AMD's MIOpen, with rocBLAS for matrix products."""

from dataclasses import replace

from layermark.backends.base import Backend
from layermark.backends.kernel import Candidate, Request
from layermark.backends.miopen._bench import MiopenBench
from layermark.backends.miopen._libraries import MiopenLibraries
from layermark.core.axes import Layout, Precision
from layermark.core.errors import Unsupported
from layermark.devices.gpu import Gpu
from layermark.devices.gpu_platforms import ROCM


class MiOpen(Backend):
    device_type = Gpu
    variable_prefixes = ("MIOPEN_", "ROCBLAS_", "HIPBLASLT_", "HSA_OVERRIDE_GFX_VERSION")
    environment = "rocm"
    library_names = ("miopen", "rocblas")
    device: Gpu

    def __init__(self, ordinal: int = 0) -> None:
        self.device = Gpu(ordinal, ROCM)
        self._native = MiopenLibraries(self.device)
        self.libraries = self._native.versions | self.device.libraries

    def candidates(self, request: Request) -> list[Candidate]:
        case = request.case
        if case.precision is Precision.TF32:
            raise Unsupported("this backend has no tf32, which ROCm 7.0's MIOpen lacks")
        if case.precision.is_quantised:
            raise Unsupported("this backend has no int8")
        if any(spec.size >= 2**31 for spec in (case.inputs | case.outputs).values()):
            raise Unsupported("most of MIOpen's kernels stop short of 2^31 elements")
        if case.layout is Layout.ANY:  # on many cards, only naive solvers take channels last
            request = replace(request, case=replace(case, layout=Layout.NCHW))
        module = self.layer_module(case)
        return MiopenBench(self._native, request).candidates(module.prepare)


BACKEND = MiOpen
